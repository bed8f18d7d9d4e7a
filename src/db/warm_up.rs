//! What a store's first connection does while the others log in. Nothing depends on it.

use super::batch::{self, Change, Write};
use super::load::{self, Pick};
use super::save::Save;
use super::{Session, receipts, sql};
use crate::{Access, Result};

pub(crate) fn run(session: &mut Session) -> Result<()> {
    if session.access != Access::ReadWrite {
        return Ok(());
    }
    receipts::sweep_if_due(session)?;
    match session.direct_pid {
        Some(_) => session.transaction(rehearse),
        None => Ok(()),
    }
}

/// Has the backend read the catalogs and compile the functions, which takes many times as long as
/// a call: without this, a store's first save takes twice as long. It saves nothing, and
/// waits for no lock.
fn rehearse(session: &mut Session) -> Result<()> {
    session.script(&sql::fill(include_str!("sql/warm_up.sql")))?;
    load::load(session, Pick::Last("", 0))?;
    let save = Change::Save(Box::new(Save::stale(&session.shared)?));
    let mut write = Write::new(save, &session.shared);
    batch::apply(session, &mut [&mut write]).map(drop)
}
