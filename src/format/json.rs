//! JSON held as the text that it was written in.

use std::fmt;

use serde::de::IgnoredAny;

use super::scan::Scanner;
use super::shape;
use crate::{Error, Result};

/// Valid JSON text. It is never rebuilt, so key order, spacing and number spelling survive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// Checks `text` and keeps it as it is.
    pub fn parse(text: impl Into<String>) -> Result<Self> {
        let text = text.into();
        match serde_json::from_str::<IgnoredAny>(&text) {
            Ok(_) => Ok(Self(text)),
            Err(error) => Err(Error::invalid(format!("not JSON: {error}"))),
        }
    }

    /// For text that a JSON writer has just produced, or that was checked when it was saved.
    pub(crate) fn trusted(text: String) -> Self {
        Self(text)
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The text, without a copy.
    pub fn into_string(self) -> String {
        self.0
    }

    /// For a checkpoint's `channel_values`: the text of the value of the channel called `name`.
    pub fn channel(&self, name: &str) -> Option<&str> {
        let channels = Scanner::member(&self.0, "channels")?;
        Scanner::member(Scanner::member(channels, name)?, shape::VALUE)
    }
}

/// `null`.
impl Default for Json {
    fn default() -> Self {
        Self("null".to_owned())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
