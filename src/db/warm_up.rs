//! Has a new backend read the catalogs and compile the functions, which takes many times as long as
//! a call. It changes no row, and waits for no lock.

use super::batch::{self, Change, Write};
use super::load::{self, Pick};
use super::save::Save;
use super::{Session, sql};
use crate::Result;

pub(crate) fn run(session: &mut Session) -> Result<()> {
    session.transaction(|session| {
        session.script(&sql::fill(include_str!("sql/warm_up.sql")))?;
        load::load(session, Pick::Last("", 0))?;
        let save = Change::Save(Box::new(Save::stale(&session.shared)?));
        let mut write = Write::new(save, &session.shared);
        batch::apply(session, &mut [&mut write]).map(drop)
    })
}
