//! What a store's first connection does while the others log in. Nothing depends on it.

use super::load::{self, Pick};
use super::{Session, receipts};
use crate::{Access, Result};

pub(crate) fn run(session: &mut Session) -> Result<()> {
    if session.access != Access::ReadWrite {
        return Ok(());
    }
    receipts::sweep_if_due(session)?;
    // A backend's first load takes many times as long as a later one, since it reads the catalogs
    // and compiles the function. This one finds nothing, and waits for no lock.
    session.transaction(|session| {
        session.script("SET LOCAL lock_timeout = '1ms'")?;
        load::load(session, Pick::Last("", 0)).map(drop)
    })
}
