//! JSON held as the text that it was written in.

mod contains;
pub(crate) mod filter;
pub(crate) mod scan;
pub(crate) mod tokens;

use std::fmt;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Result};
use scan::Scanner;

/// Where a state keeps a channel's value: under `channels`, the channel's name and `value`.
pub(crate) const CHANNELS: &str = "channels";
pub(crate) const VALUE: &str = "value";

/// Valid JSON text. It is never rebuilt, so key order, spacing and number spelling survive.
///
/// Inside other JSON, such as an export or a reply to C++ or Python, it is carried in a string.
/// That keeps it exact, and its depth does not add to the depth of whatever carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Json(String);

impl Json {
    /// Checks `text` and keeps it as it is. Like the engine's parser, this refuses a number that is
    /// too large for a double, and half of a surrogate pair.
    pub fn parse(text: impl Into<String>) -> Result<Self> {
        let text = text.into();
        Self::check(text.as_bytes()).map(|()| Self(text))
    }

    /// Fails unless the engine could parse `text`.
    pub(crate) fn check(text: &[u8]) -> Result<()> {
        let parsed = serde_json::from_slice::<IgnoredAny>(text);
        parsed.map_err(|error| Error::invalid(format!("not JSON: {error}")))?;
        tokens::check(text)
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

    /// Whether it contains `part`, as JSONB's `@>` decides.
    pub(crate) fn contains(&self, part: &Self) -> bool {
        contains::contains(&self.0, &part.0)
    }

    /// For a checkpoint's `channel_values`: the text of the value of the channel called `name`.
    pub fn channel(&self, name: &str) -> Option<&str> {
        at(&self.0, &[CHANNELS, name, VALUE])
    }
}

/// The text at a path of member names within `json`.
pub(crate) fn at<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    (path.iter()).try_fold(json, |json, name| Scanner::member(json, name))
}

/// `value` as JSON. It must be made of strings and numbers, which always serialize.
pub(crate) fn to_text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("strings and numbers always serialize")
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

/// From a string that holds the text.
impl<'a> Deserialize<'a> for Json {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(from)?).map_err(|error| {
            de::Error::custom(format_args!("a stored value is {error} of that value"))
        })
    }
}
