//! A progress bar on standard error, if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const SPINNER: &str = "{spinner} {msg} {elapsed}";
const BAR: &str = "{msg} [{wide_bar}] {human_pos}/{human_len} checkpoints, {eta} left";

/// Dropping it erases the bar.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn is_visible() -> bool {
        !ProgressDrawTarget::stderr().is_hidden()
    }

    /// Starts as a spinner.
    pub fn new(doing: &'static str) -> Self {
        let progress = Self(ProgressBar::no_length().with_message(doing));
        progress.set_style(SPINNER);
        if Self::is_visible() {
            progress.0.enable_steady_tick(Duration::from_millis(120));
        }
        progress
    }

    /// Becomes a bar, if anyone can see it and `total` finds out how many checkpoints there are.
    pub fn out_of(self, total: impl FnOnce() -> Option<u64>) -> Self {
        if Self::is_visible()
            && let Some(total @ 1..) = total()
        {
            self.0.set_length(total);
            self.0.reset_eta();
            self.set_style(BAR);
        }
        self
    }

    /// Adds checkpoints to the bar.
    pub fn add(&self, done: u64) {
        self.0.inc(done);
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    fn set_style(&self, template: &str) {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        self.0.set_style(style.progress_chars("=> "));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
