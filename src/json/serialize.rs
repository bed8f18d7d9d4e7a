//! How stored JSON and phases appear inside other JSON, such as a reply to C++ or Python.
//!
//! Stored JSON is carried in a string. That keeps it exact, and its depth does not add to the depth
//! of whatever carries it.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Json, Phase};

/// As a string that holds the text.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

/// From a string that holds the text.
impl<'a> Deserialize<'a> for Json {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(from)?)
            .map_err(|error| Error::custom(format_args!("a stored value is {error} of that value")))
    }
}

/// By NeoGraph's name for it.
impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

/// By NeoGraph's name for it.
impl<'a> Deserialize<'a> for Phase {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        Self::from_name(&name)
            .ok_or_else(|| Error::custom(format_args!("unknown interrupt_phase {name:?}")))
    }
}
