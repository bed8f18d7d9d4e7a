//! Loading a long thread's checkpoints in groups, in bounded memory.

use std::collections::VecDeque;

use postgres::Row;
use postgres::types::Type;

use super::bigint;
use crate::db::{Param, Session, load, tables};
use crate::{Checkpoints, Result};

/// About half a megabyte of ids.
const ID_PAGE: usize = 10_000;

/// A group's heads take at most about this much, and so do its values.
pub(super) const GROUP_BYTES: i64 = 8 << 20;

/// A head takes this much of a group, however small its columns.
const HEAD_OVERHEAD: i64 = 2 << 10;

/// A checkpoint's place in the order of saving.
#[derive(Default)]
struct Position {
    number: Option<i64>,
    timestamp: i64,
    step: i64,
    id: Option<String>,
}

/// The checkpoints of one thread, oldest first, so that neighbours share their values.
#[derive(Default)]
pub(super) struct Groups {
    page: VecDeque<String>,
    /// The size of each one's head.
    sizes: VecDeque<i64>,
    /// The end of the previous page.
    after: Position,
    last_page: bool,
    /// How many the next group may have. Nothing is known of the first, which has one.
    most: usize,
}

impl Groups {
    /// The ids that the next group may hold, of checkpoints for which `condition` holds. They are
    /// none only at the end.
    pub(super) fn ahead(
        &mut self,
        session: &mut Session,
        thread_id: &str,
        condition: &str,
    ) -> Result<&[String]> {
        if self.page.is_empty() && !self.last_page {
            let rows = tables::snapshot(session, |it| self.fetch(it, thread_id, condition))?;
            self.page = rows.iter().map(|row| row.get("checkpoint_id")).collect();
            self.sizes = rows.iter().map(|row| row.get("bytes")).collect();
            self.last_page = rows.len() < ID_PAGE;
            if let Some(last) = rows.last() {
                self.after = Position {
                    number: last.get("save_seq"),
                    timestamp: last.get("timestamp_ms"),
                    step: last.get("step"),
                    id: last.get("checkpoint_id"),
                };
            }
        }
        let mut bytes = 0;
        let sizes = self.sizes.iter().take(self.most.max(1));
        let fitting = sizes.take_while(|&&size| {
            let before = bytes;
            bytes += size + HEAD_OVERHEAD;
            before < GROUP_BYTES
        });
        let len = fitting.count();
        Ok(&self.page.make_contiguous()[..len])
    }

    /// Moves past `count` checkpoints, and sizes the next group to match.
    pub(super) fn advance(&mut self, count: usize) {
        self.page.drain(..count);
        self.sizes.drain(..count);
        self.most = if count < self.most {
            2 * count
        } else {
            8 * count
        };
    }

    /// Makes the next group smaller than one of `count`, to find the checkpoint that failed it.
    pub(super) fn halve(&mut self, count: usize) {
        self.most = count / 2;
    }

    fn fetch(&self, session: &mut Session, thread_id: &str, condition: &str) -> Result<Vec<Row>> {
        // The length of text is known without reading it. JSONB may be compressed.
        let sql = format!(
            "WITH matching AS NOT MATERIALIZED (
                SELECT *, 4 * pg_column_size(channel_versions)::bigint
                    + coalesce(octet_length(metadata_text), 32 * pg_column_size(metadata)::bigint)
                    + coalesce(octet_length(ngpg_shape), 0) + coalesce(octet_length(ngpg_sealed), 0)
                    + coalesce(octet_length(ngpg_versions), 0) AS bytes
                FROM neograph_checkpoints AS c WHERE thread_id = $1 AND {condition}
            ) {}",
            include_str!("../db/sql/oldest_first.sql")
        );
        let params: [Param; 6] = [
            (&thread_id, Type::TEXT),
            (&bigint(ID_PAGE), Type::INT8),
            (&self.after.number, Type::INT8),
            (&self.after.timestamp, Type::INT8),
            (&self.after.step, Type::INT8),
            (&self.after.id, Type::TEXT),
        ];
        tables::read(session, &sql, &params)
    }
}

/// As many of the checkpoints `ids` as fit in a group, and how many of the ids that covers.
pub(super) fn load(
    session: &mut Session,
    thread_id: &str,
    ids: &[String],
) -> Result<(Checkpoints, usize)> {
    tables::snapshot(session, |it| {
        load::fetch_some(it, thread_id, ids, GROUP_BYTES)
    })
}
