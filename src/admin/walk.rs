//! Cursors that visit every thread, and every checkpoint of one, in bounded memory.

use std::collections::VecDeque;

use postgres::types::Type;

use super::threads::{self, ThreadQuery};
use crate::db::Session;
use crate::db::queries::{OLDEST_FIRST, Query};
use crate::{Checkpoints, Result};

/// Enough to make the cost of planning a page's query small.
const THREAD_PAGE: usize = 256;

/// About half a megabyte of ids.
const ID_PAGE: usize = 10_000;

/// Checkpoints are loaded in groups of about this much JSON, and of at most `GROUP_SIZE`.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_SIZE: usize = 128;

pub(super) struct Threads {
    query: ThreadQuery,
    page: VecDeque<String>,
    last_page: bool,
}

impl Threads {
    pub(super) fn with_prefix(prefix: &str) -> Self {
        let query = ThreadQuery {
            prefix: prefix.to_owned(),
            after: None,
            limit: THREAD_PAGE,
        };
        Self {
            query,
            page: VecDeque::new(),
            last_page: false,
        }
    }

    pub(super) fn only(thread_id: String) -> Self {
        Self {
            page: [thread_id].into(),
            last_page: true,
            ..Self::with_prefix("")
        }
    }

    /// The next threads, which are none only at the end.
    pub(super) fn ahead(&mut self, session: &mut Session) -> Result<&[String]> {
        if self.page.is_empty() && !self.last_page {
            self.page = session
                .snapshot(|session| threads::ids(session, &self.query))?
                .into();
            self.last_page = self.page.len() < THREAD_PAGE;
            self.query.after = self.page.back().cloned();
        }
        Ok(self.page.make_contiguous())
    }

    pub(super) fn current(&mut self, session: &mut Session) -> Result<Option<String>> {
        Ok(self.ahead(session)?.first().cloned())
    }

    pub(super) fn advance(&mut self, count: usize) {
        self.page.drain(..count);
    }
}

/// The checkpoints of one thread for which a condition holds, a few at a time.
pub(super) struct Groups {
    condition: String,
    page: VecDeque<String>,
    /// The greatest id of the previous page.
    after: Option<String>,
    last_page: bool,
    size: usize,
}

impl Groups {
    pub(super) fn new(condition: &str) -> Self {
        Self {
            condition: condition.to_owned(),
            page: VecDeque::new(),
            after: None,
            last_page: false,
            size: 1,
        }
    }

    /// The ids of the next group, which are none only at the end. A page is in order of saving, so
    /// that neighbours share their values.
    pub(super) fn ahead(&mut self, session: &mut Session, thread_id: &str) -> Result<&[String]> {
        if self.page.is_empty() && !self.last_page {
            let sql = format!(
                "SELECT checkpoint_id, max(checkpoint_id) OVER () FROM (
                    SELECT checkpoint_id, save_seq, timestamp_ms, step FROM neograph_checkpoints
                    WHERE thread_id = $1 AND ($2 IS NULL OR checkpoint_id > $2) AND {}
                    ORDER BY checkpoint_id LIMIT {ID_PAGE}
                ) AS page ORDER BY {OLDEST_FIRST}",
                self.condition
            );
            let rows =
                session.read(&sql, &[(&thread_id, Type::TEXT), (&self.after, Type::TEXT)])?;
            self.page = rows.iter().map(|row| row.get(0)).collect();
            self.after = rows.first().map(|row| row.get(1));
            self.last_page = rows.len() < ID_PAGE;
        }
        let size = self.size.min(self.page.len());
        Ok(&self.page.make_contiguous()[..size])
    }

    /// Moves past the group, which held `bytes` of JSON, and sizes the next to match.
    pub(super) fn advance(&mut self, bytes: usize) {
        let size = self.size.min(self.page.len());
        self.page.drain(..size);
        self.size = (size * GROUP_BYTES / bytes.max(1)).clamp(1, GROUP_SIZE.min(size * 16));
    }
}

/// Those of the checkpoints `ids` that the thread still has, last saved first.
pub(super) fn load(session: &mut Session, thread_id: &str, ids: &[String]) -> Result<Checkpoints> {
    let rows = Query::Group.run(
        session,
        &[(&thread_id, Type::TEXT), (&ids, Type::TEXT_ARRAY)],
    )?;
    Ok(Checkpoints::new(session, rows))
}
