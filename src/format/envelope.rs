//! The forms in which NeoGraph 0.16's own store keeps a state's shape and its extra members.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::Serialize;

use super::shape::{self, GLOBAL_VERSION, Layout};
use crate::json::scan::Scanner;
use crate::json::{CHANNELS, VALUE, to_text};
use crate::{Error, Result};

/// Under this metadata key are the real metadata and the state's extra members.
pub(crate) const ENVELOPE: &str = "_neograph_provider_checkpoint";

const ENVELOPE_SCHEMA: &str = r#""neograph.checkpoint-provider-state/v1""#;
const SHAPE_SCHEMA: &str = r#""neograph.checkpoint-state-shape/v1""#;

/// A JSON object of names and JSON texts.
pub(super) fn object(
    members: impl IntoIterator<Item = (impl Serialize, impl AsRef<str>)>,
) -> String {
    let mut out = String::from("{");
    for (name, value) in members {
        let comma = if out.len() > 1 { "," } else { "" };
        out.extend([comma, &to_text(&name), ":", value.as_ref()]);
    }
    out + "}"
}

/// The members of a JSON object, in order. Anything else has none.
fn members(text: &str) -> Result<Vec<(String, &str)>> {
    let mut members = Vec::new();
    Scanner::stored(text).members(|name, scanner| {
        members.push((name.into_owned(), &text[scanner.skip()?]));
        Ok(())
    })?;
    Ok(members)
}

/// Whether a checkpoint has to go in an envelope: for its extras, or so that its own metadata is
/// not taken for one.
pub(super) fn is_needed(layout: &Layout, metadata: &str) -> bool {
    !layout.extras.is_empty() || Scanner::member(metadata, ENVELOPE).is_some()
}

/// What comes before the metadata in an envelope that we wrote.
static START: LazyLock<String> =
    LazyLock::new(|| format!(r#"{{"{ENVELOPE}":{{"schema":{ENVELOPE_SCHEMA},"metadata":"#));

pub(super) fn wrap(state: &str, layout: &Layout, metadata: &str) -> String {
    let extras = (layout.extras.iter()).map(|(name, span)| (name.as_str(), &state[span.clone()]));
    [&START, metadata, r#","state":"#, &object(extras), "}}"].concat()
}

/// What an envelope holds.
pub(crate) struct Contents<'a> {
    pub(crate) metadata: &'a str,
    extras: &'a str,
}

/// The contents, if `metadata` is an envelope.
pub(crate) fn open(metadata: &str) -> Result<Option<Contents<'_>>> {
    let Some(envelope) = Scanner::member(metadata, ENVELOPE) else {
        return Ok(None);
    };
    let mut members: HashMap<_, _> = members(envelope)?.into_iter().collect();
    // The space around the metadata is part of what was saved.
    if let Some(rest) = metadata.strip_prefix(START.as_str()) {
        let mut scanner = Scanner::stored(rest);
        scanner.skip()?;
        members.insert("metadata".to_owned(), &rest[..scanner.position()]);
    }
    match (members.get("metadata"), members.get("state")) {
        (Some(metadata), Some(extras)) => Ok(Some(Contents { metadata, extras })),
        _ => Err(Error::corrupt(format!(
            "the metadata's {ENVELOPE} is incomplete"
        ))),
    }
}

impl Contents<'_> {
    /// Our own shape, with the extras where it has a `null` for each.
    pub(super) fn fill(&self, shape: &str) -> Result<String> {
        let spans = Layout::of(shape)?.extras.into_iter().map(|(_, span)| span);
        let extras = members(self.extras)?.into_iter().map(|(_, text)| text);
        Ok(shape::splice(shape, spans.zip(extras)))
    }

    /// A shape that NeoGraph's store wrote, with the extras at its end.
    pub(super) fn extend(&self, shape: &str) -> Result<String> {
        Ok(object([members(shape)?, members(self.extras)?].concat()))
    }
}

/// NeoGraph 0.16's `checkpoint_shape`, from ours. It has no extras, and a channel that has a row
/// has no value.
pub(super) fn their_shape(shape: &str, layout: &Layout, versions: &str) -> Result<String> {
    let mut with_rows = BTreeSet::from_iter(layout.extents.iter().map(|it| &*it.channel));
    let names = to_text(&with_rows);
    let mut residue = Vec::new();
    for (key, text) in members(shape)? {
        if key == CHANNELS && text.starts_with('{') {
            let mut channels = Vec::new();
            for (name, entry) in members(text)? {
                let kept = members(entry)?.into_iter().filter(|(key, _)| key != VALUE);
                let entry = match with_rows.remove(name.as_str()) {
                    true => object(kept),
                    false => entry.to_owned(),
                };
                channels.push((name, entry));
            }
            residue.push((key, object(channels)));
        } else if key == CHANNELS || key == GLOBAL_VERSION {
            residue.push((key, text.to_owned()));
        }
    }
    Ok(object([
        ("schema", SHAPE_SCHEMA),
        ("channel_values", &object(residue)),
        ("channel_versions", versions),
        ("blob_channels", &names),
    ]))
}

/// Our shape and the checkpoint's `channel_versions`, from NeoGraph 0.16's `checkpoint_shape`.
pub(super) fn our_shape<'a>(
    theirs: &'a str,
    numbers: &BTreeMap<String, i64>,
) -> Result<(String, &'a str)> {
    let member = |name| {
        Scanner::member(theirs, name)
            .ok_or_else(|| Error::corrupt(format!("checkpoint_shape has no {name}")))
    };
    let schema = member("schema")?;
    if schema != SHAPE_SCHEMA {
        return Err(Error::corrupt(format!(
            "unknown checkpoint_shape schema {schema:?}"
        )));
    }
    let state = member("channel_values")?;
    let mut openings = Vec::new();
    Scanner::stored(state).members(|key, scanner| match &*key {
        CHANNELS => scanner.members(|channel, scanner| {
            let start = scanner.skip()?.start;
            if numbers.contains_key(&*channel) && state[start..].starts_with('{') {
                openings.push((start..start + 1, r#"{"value":null,"#));
            }
            Ok(())
        }),
        _ => scanner.skip().map(drop),
    })?;
    let shape = shape::splice(state, openings.into_iter());
    Ok((shape, member("channel_versions")?))
}

/// The shape of a checkpoint that has only a version map, in the order that the engine saves.
pub(super) fn shape_from_versions(versions: &BTreeMap<String, i64>, global: i64) -> String {
    let entry = |version| format!(r#"{{"value":null,"version":{version}}}"#);
    let channels = (versions.iter()).map(|(name, version)| (name.as_str(), entry(version)));
    object([
        (CHANNELS, object(channels)),
        (GLOBAL_VERSION, global.to_string()),
    ])
}
