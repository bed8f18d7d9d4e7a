//! The options and the parsers that several commands share.

use std::time::Duration;

use clap::Args;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Page {
    /// The most rows to list
    #[arg(short = 'n', long, value_name = "N", default_value = "100", value_parser = positive)]
    pub limit: usize,
    /// List every row
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Consent {
    /// Delete without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only name what would go, and say why the rest stays
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

pub(super) fn positive(text: &str) -> Result<usize, &'static str> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or("expected a whole number, 1 or more")
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok();
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a positive duration with a unit, such as 90s, 15min, 12h or 30d")
}
