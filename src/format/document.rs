//! A JSON text that is stored whole in one column, such as a job or a family's labels.
//!
//! The column holds the text itself or, under a key, its sealed form. No JSON starts with the mark
//! of a sealed text, so the two cannot be confused.

use super::compress::SEALED;
use super::digest::Fields;
use super::seal::{Key, Keys};
use crate::{Error, Json, Result};

/// A sealed document opens only for its own thread and `place`: its kind, and then whatever names
/// it within the thread.
fn binding(place: &[&str]) -> Fields {
    let mut fields = Fields::default();
    fields.text("document");
    for part in place {
        fields.text(part);
    }
    fields
}

/// What to store for `json`.
pub(crate) fn seal(
    key: Option<&Key>,
    thread_id: &str,
    place: &[&str],
    json: &Json,
) -> Result<Vec<u8>> {
    match key {
        Some(key) => (key.sealer(thread_id)).seal_texts(&binding(place), &[json.as_str()]),
        None => Ok(json.as_str().as_bytes().to_vec()),
    }
}

/// The JSON that [`seal`] was given.
pub(crate) fn open(keys: &Keys, thread_id: &str, place: &[&str], stored: &[u8]) -> Result<Json> {
    let sealed = stored.starts_with(&[SEALED]).then_some(stored);
    if let Some(mut sealer) = keys.sealer(thread_id, sealed)? {
        let [text] = sealer.open_texts(&binding(place), stored)?;
        return Ok(Json::trusted(text));
    }
    let text = String::from_utf8(stored.to_vec()).ok();
    (text.and_then(|text| Json::parse(text).ok()))
        .ok_or_else(|| Error::corrupt("the stored text is not JSON"))
}
