//! JSONB's `@>`, for metadata that the server cannot read because it is encrypted.
//!
//! Each level is parsed on its own, since `serde_json` refuses a whole text that is nested deeper
//! than 128 levels.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, from_str};

pub(super) fn contains(whole: &str, part: &str) -> bool {
    match (items(whole), scalar(part)) {
        // Only at the top does an array contain a bare item.
        (Some(items), Some(_)) => items.iter().any(|item| covers(item.get(), part)),
        _ => covers(whole, part),
    }
}

fn covers(whole: &str, part: &str) -> bool {
    if let (Some(whole), Some(part)) = (members(whole), members(part)) {
        let has = |name, part| whole.get(name).is_some_and(|it| covers(it.get(), part));
        return part.iter().all(|(name, part)| has(name, part.get()));
    }
    if let (Some(whole), Some(part)) = (items(whole), items(part)) {
        let has = |part| whole.iter().any(|item| covers(item.get(), part));
        return part.iter().all(|part| has(part.get()));
    }
    match (scalar(whole), scalar(part)) {
        (Some(Value::Number(a)), Some(Value::Number(b))) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (whole, part) => whole.is_some() && whole == part,
    }
}

fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    from_str(json).ok()
}

pub(super) fn scalar(json: &str) -> Option<Value> {
    let is_container = json.trim_start().starts_with(['[', '{']);
    (!is_container).then(|| from_str(json).ok())?
}
