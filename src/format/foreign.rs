//! Shapes for checkpoints that NeoGraph's own stores wrote.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::scan::Scanner;
use super::shape::{self, Slot};
use crate::{Error, Result};

/// Under this metadata key, NeoGraph 0.16 keeps the real metadata and the state's extra keys.
pub(crate) const ENVELOPE: &str = "_neograph_provider_checkpoint";

/// The shape of a checkpoint that has only a version map, in the order that the engine saves.
pub(crate) fn shape_from_versions(versions: &BTreeMap<String, i64>, global: i64) -> String {
    let mut shape = String::from(r#"{"channels":{"#);
    for (index, (channel, version)) in versions.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        let name = serde_json::Value::from(channel.as_str());
        let _ = write!(
            shape,
            r#"{comma}{name}:{{"value":null,"version":{version}}}"#
        );
    }
    let _ = write!(shape, r#"}},"global_version":{global}}}"#);
    shape
}

/// Our shape and the checkpoint's `channel_versions`, from NeoGraph 0.16's `checkpoint_shape`,
/// which leaves out the "value" member of each channel that has a row.
pub(crate) fn shape_from_0_16<'a>(
    stored: &'a str,
    versions: &BTreeMap<String, i64>,
) -> Result<(String, &'a str)> {
    let member = |name| {
        Scanner::member(stored, name)
            .ok_or_else(|| Error::corrupt(format!("checkpoint_shape has no {name}")))
    };
    let schema = member("schema")?;
    if schema != r#""neograph.checkpoint-state-shape/v1""# {
        return Err(Error::corrupt(format!(
            "unknown checkpoint_shape schema {schema:?}"
        )));
    }
    let state = member("channel_values")?;
    let mut openings = Vec::new();
    Scanner::new(state).members(|key, scanner| match &*key {
        "channels" => scanner.members(|channel, scanner| {
            let start = scanner.position();
            scanner.skip()?;
            if let Some(&version) = versions.get(&*channel)
                && state[start..].starts_with('{')
            {
                let (channel, span) = (channel.into_owned(), start..start + 1);
                openings.push(Slot {
                    channel,
                    version,
                    span,
                });
            }
            Ok(())
        }),
        _ => scanner.skip().map(drop),
    })?;
    let shape = shape::splice(state, &openings, state.len(), |_, out| {
        out.push_str(r#"{"value":null,"#);
        Ok(())
    })?;
    Ok((shape, member("channel_versions")?))
}

/// The real metadata. If it came in an envelope, the extra keys there are added to `shape`.
pub(crate) fn open_envelope<'a>(metadata: &'a str, shape: &mut String) -> Result<&'a str> {
    let Some(envelope) = Scanner::member(metadata, ENVELOPE) else {
        return Ok(metadata);
    };
    let (extras, metadata) = Scanner::member(envelope, "state")
        .zip(Scanner::member(envelope, "metadata"))
        .ok_or_else(|| Error::corrupt(format!("the metadata's {ENVELOPE} is incomplete")))?;
    if shape == "{}" {
        extras.clone_into(shape);
    } else {
        super::delta::append(shape, extras)?;
    }
    Ok(metadata)
}
