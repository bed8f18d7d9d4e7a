//! Loading checkpoints in bulk: those of several short threads, or a long thread's in groups.

use std::collections::VecDeque;

use postgres::Row;
use postgres::types::Type;

use super::{bigint, by_index, count};
use crate::db::Session;
use crate::db::queries::list_each;
use crate::{Checkpoints, Result};

/// About half a megabyte of ids.
const ID_PAGE: usize = 10_000;

/// Checkpoints are loaded in groups of about this much JSON, and of at most `GROUP_SIZE`.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_SIZE: usize = 256;

/// A checkpoint's place in the order of saving.
#[derive(Default)]
struct Place {
    number: Option<i64>,
    timestamp: i64,
    step: i64,
    id: Option<String>,
}

/// The checkpoints of one thread, oldest first, so that neighbours share their values.
#[derive(Default)]
pub(super) struct Groups {
    page: VecDeque<String>,
    /// The end of the previous page.
    after: Place,
    last_page: bool,
    /// How many the next group may have. Nothing is known of the first, which has one.
    size: usize,
}

impl Groups {
    /// The ids of the next group for which `condition` holds, which are none only at the end.
    pub(super) fn ahead(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        condition: &str,
    ) -> Result<&[String]> {
        if self.page.is_empty() && !self.last_page {
            let rows = by_index(session, |session| self.fetch(session, thread_id, condition))?;
            self.page = rows.iter().map(|row| row.get("checkpoint_id")).collect();
            self.last_page = rows.len() < ID_PAGE;
            if let Some(last) = rows.last() {
                self.after = Place {
                    number: last.get("save_seq"),
                    timestamp: last.get("timestamp_ms"),
                    step: last.get("step"),
                    id: last.get("checkpoint_id"),
                };
            }
        }
        let size = self.len();
        Ok(&self.page.make_contiguous()[..size])
    }

    /// Moves past the group, which held `bytes` of JSON, and sizes the next to match.
    pub(super) fn advance(&mut self, bytes: usize) {
        let size = self.len();
        self.page.drain(..size);
        self.size = (size * GROUP_BYTES / bytes.max(1))
            .min(GROUP_SIZE)
            .min(size * 8);
    }

    /// Halves the group, to find the checkpoint that keeps it from loading.
    pub(super) fn halve(&mut self) {
        self.size = self.len() / 2;
    }

    fn len(&self) -> usize {
        self.size.max(1).min(self.page.len())
    }

    fn fetch(&self, session: &mut Session, thread_id: &str, condition: &str) -> Result<Vec<Row>> {
        let sql = format!(
            "WITH matching AS NOT MATERIALIZED (
                SELECT * FROM neograph_checkpoints WHERE thread_id = $1 AND {condition}
            ) {}",
            include_str!("../db/sql/oldest_first.sql")
        );
        let params = [
            (&thread_id as _, Type::TEXT),
            (&bigint(ID_PAGE) as _, Type::INT8),
            (&self.after.number as _, Type::INT8),
            (&self.after.timestamp as _, Type::INT8),
            (&self.after.step as _, Type::INT8),
            (&self.after.id as _, Type::TEXT),
        ];
        session.read(&sql, &params)
    }
}

/// Each thread's checkpoints, last saved first.
pub(super) fn load_threads(
    session: &mut Session,
    thread_ids: &[String],
) -> Result<Vec<Checkpoints>> {
    let mut threads = vec![Vec::new(); thread_ids.len()];
    for row in list_each(session, thread_ids)? {
        threads[count(&row, "owner") as usize].push(row);
    }
    let loaded = threads.into_iter().map(Checkpoints::new);
    Ok(loaded.collect())
}
