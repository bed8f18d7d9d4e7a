//! Labels, to and from their table.
//!
//! The server cannot read encrypted labels, so a filter does not look at them. Each member has a
//! tag, a digest of its name and value, and a filter asks for tags. Under a key the digest is keyed:
//! it shows which families have an equal label, but no guess at the label can be checked with it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::batch::SideWrite;
use super::calls::Arguments;
use super::threads::IdRange;
use super::{Session, params, tables};
use crate::format::digest::{Fields, digest};
use crate::format::document;
use crate::format::limits::{check_key, check_size};
use crate::format::seal::{Key, Keys, key_of, stored_digest};
use crate::{Error, Json, Result};

/// Labels are read with every page of threads. This holds a title and a long question many times.
pub const MAX_LABEL_BYTES: usize = 64 << 10;

const PLACE: &[&str] = &["labels"];

/// The tags of the members of `labels`, which must be an object, with spaces between.
fn tags(labels: &Json, key: Option<&Key>) -> Result<String> {
    check_size(labels.as_str().len(), MAX_LABEL_BYTES).map_err(|it| it.context("the labels"))?;
    let members: BTreeMap<String, Value> = serde_json::from_str(labels.as_str())
        .map_err(|_| Error::invalid("labels must be a JSON object, at most 127 levels deep"))?;
    // One sealer for all threads, since equal labels must have equal tags.
    let sealer = key.map(|key| key.sealer(""));
    let tags = members.into_iter().map(|(name, mut value)| {
        normalize(&mut value);
        let member = digest(Fields::default().text(name).text(value.to_string()).bytes());
        blake3::Hash::from(stored_digest(sealer.as_ref(), &member)).to_hex()[..32].to_owned()
    });
    Ok(Vec::from_iter(tags).join(" "))
}

/// Gives equal values one text: members in order of name, and `1.0` as `1`.
fn normalize(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Object(members) => {
            members.sort_keys();
            members.values_mut().for_each(normalize);
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| *it == *it as i64 as f64);
            whole.into_iter().for_each(|it| *value = (it as i64).into());
        }
        _ => {}
    }
}

/// A family's labels as they are stored.
#[derive(Clone)]
pub(crate) struct LabelRow {
    pub(crate) thread_id: String,
    pub(crate) content: Vec<u8>,
    pub(crate) saved_us: i64,
}

impl LabelRow {
    pub(crate) fn open(&self, keys: &Keys) -> Result<Json> {
        document::open(keys, &self.thread_id, PLACE, &self.content)
            .map_err(|error| error.context(format_args!("the labels of {:?}", self.thread_id)))
    }
}

/// The write that replaces a family's labels.
pub(crate) struct SetLabels {
    root: String,
    /// Missing if there are none.
    content: Option<Vec<u8>>,
    tags: String,
    key_ids: String,
}

impl SetLabels {
    pub(crate) fn new(root: &str, labels: &Json, key: Option<&Key>, key_ids: &str) -> Result<Self> {
        check_key(&[("thread id", root)])?;
        let tags = tags(labels, key)?;
        let seal = || document::seal(key, root, PLACE, labels);
        Ok(Self {
            root: root.to_owned(),
            content: (!tags.is_empty()).then(seal).transpose()?,
            tags,
            key_ids: key_ids.to_owned(),
        })
    }
}

impl SideWrite for SetLabels {
    fn thread_id(&self) -> &str {
        &self.root
    }

    fn function(&self) -> &'static str {
        "neograph_pg_label_v3"
    }

    fn arguments<'a>(&'a self, call: &mut Arguments<'a>) {
        call.with("document", self.content.as_deref())
            .with("tag_list", &self.tags)
            .with("keys", &self.key_ids);
    }

    fn bytes(&self) -> usize {
        self.content.as_ref().map_or(0, Vec::len)
    }

    fn is_fenced(&self) -> bool {
        true
    }
}

/// Stores labels with the time that they had, in a transaction that holds their root's lock.
pub(crate) fn restore(session: &mut Session, labels: &SetLabels, saved_us: i64) -> Result<()> {
    let sql = "INSERT INTO neograph_pg_labels (thread_id, content, tags, saved_us)
        VALUES ($1, $2, string_to_array($3, ' '), $4)
        ON CONFLICT (thread_id) DO UPDATE SET content = excluded.content, tags = excluded.tags";
    let Some(content) = &labels.content else {
        return Ok(());
    };
    (session.call(sql, &params![labels.root, content, labels.tags, saved_us])).map(drop)
}

/// The labels of those of the threads that have any.
pub(crate) fn of(session: &mut Session, thread_ids: &[&str]) -> Result<HashMap<String, LabelRow>> {
    if thread_ids.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = "SELECT thread_id, content, saved_us FROM neograph_pg_labels
        WHERE thread_id = ANY ($1)";
    let rows = tables::read(session, sql, &params![thread_ids])?;
    let labels = rows.iter().map(|row| LabelRow {
        thread_id: row.get(0),
        content: row.get(1),
        saved_us: row.get(2),
    });
    Ok(labels.map(|it| (it.thread_id.clone(), it)).collect())
}

/// The roots in `range` whose labels have every member of `filter`.
pub(crate) fn roots_with(
    session: &mut Session,
    range: IdRange,
    filter: &Json,
) -> Result<Vec<String>> {
    // Refuses a bad filter even if no family has labels.
    tags(filter, None)?;
    let each_key = keys_in_use(session, range.prefix)?.into_iter().map(|key| {
        let tags = tags(filter, key.as_ref())?;
        Ok(format!("tags @> string_to_array('{tags}', ' ')"))
    });
    let found = each_key.chain([Ok("false".to_owned())]);
    // Left to itself, the planner would walk the ids in order in the hope of early matches.
    let sql = format!(
        "WITH found AS MATERIALIZED (SELECT thread_id FROM neograph_pg_labels WHERE {})
        SELECT thread_id FROM found WHERE thread_id LIKE $1 AND ($2 IS NULL OR thread_id > $2)
        ORDER BY thread_id LIMIT $3",
        found.collect::<Result<Vec<_>>>()?.join(" OR ")
    );
    Ok(Vec::from_iter(
        range.read(session, &sql)?.iter().map(|row| row.get(0)),
    ))
}

/// The keys that the labels under `prefix` are stored with, and nothing for plain ones. It fails if
/// the store cannot read some of them, because a filter would then leave families out unnoticed.
fn keys_in_use(session: &mut Session, prefix: &str) -> Result<Vec<Option<Key>>> {
    let sql = "SELECT {labels_key}, thread_id FROM neograph_pg_labels
        WHERE {labels_key} > $1 AND thread_id LIKE $2 ORDER BY 1 LIMIT 1";
    let pattern = tables::pattern(prefix);
    let (mut in_use, mut last) = (Vec::new(), Vec::<u8>::new());
    while let Some(row) = tables::read(session, sql, &params![last, pattern])?.pop() {
        last = row.get(0);
        let (keys, id) = (&session.shared.keys, key_of(&last));
        (keys.sealer("", id.map(|_| &last[..])))
            .map_err(|it| it.context(format_args!("the labels of {:?}", row.get::<_, &str>(1))))?;
        in_use.push(keys.all.iter().find(|it| Some(it.raw_id()) == id).cloned());
    }
    Ok(in_use)
}
