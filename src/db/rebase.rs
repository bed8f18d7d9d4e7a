//! Making a value's row whole, so that the rows which it rests on can go.
//!
//! That changes the window of the compact patches which follow it closely. So they are packed again
//! without one, and no store may go on from a window that it remembers for them.

use std::collections::HashMap;

use postgres::types::Type;

use super::value_row::ValueRow;
use super::values::Values;
use super::{Param, Session, load};
use crate::format::compress::{self, WINDOW_BYTES, Window};
use crate::format::frame;
use crate::format::seal::Sealer;
use crate::{Error, ErrorKind, Result};

/// Makes the row `heir` whole, in a thread whose lock is held. If it is compact, `followers` are
/// the rows that rest on it.
///
/// Returns the size of the value, or nothing if the row is damaged or its key is missing.
pub(crate) fn make_whole(
    session: &mut Session,
    (thread_id, channel, heir): (&str, &str, i64),
    followers: &[i64],
) -> Result<Option<usize>> {
    let keys = followers
        .iter()
        .chain([&heir])
        .map(|&number| (channel, number));
    let values = &load::values(session, thread_id, keys.collect())?;
    let mut patches: HashMap<_, Vec<_>> = HashMap::new();
    for (base, row) in values.of(channel).filter_map(|row| row.base.zip(Some(row))) {
        patches.entry(base).or_default().push(row);
    }
    let rebase = Rebase {
        thread_id,
        channel,
        values,
        patches,
    };
    rebase.make_whole(session, heir)
}

struct Rebase<'a> {
    thread_id: &'a str,
    channel: &'a str,
    values: &'a Values,
    /// By the number of their base.
    patches: HashMap<i64, Vec<&'a ValueRow>>,
}

impl Rebase<'_> {
    fn make_whole(&self, session: &mut Session, number: i64) -> Result<Option<usize>> {
        let mut text = Vec::new();
        let read = self.values.named(self.channel, number).and_then(|row| {
            let sealed = row.frame().filter(|frame| frame::is_sealed(frame));
            let sealer = sealed.map(|_| session.shared.keys.sealer(self.thread_id, sealed));
            let mut sealer = sealer.transpose()?.flatten();
            let (_, window) =
                (self.values).assemble(self.channel, number, sealer.as_mut(), &mut text)?;
            let utf8 = str::from_utf8(&text).map_err(|_| Error::corrupt("it is not UTF-8"))?;
            Ok((row, sealer, window, utf8))
        });
        match read {
            Ok((row, mut sealer, Some(window), text)) => {
                let packed = compress::pack(text.as_bytes());
                let frame = row.owner(None).wrap(packed, sealer.as_ref())?;
                self.replace(session, number, None, Some(&frame))?;
                self.repack(session, row, window, sealer.as_mut())?;
            }
            Ok((.., None, text)) => self.replace(session, number, Some(text), None)?,
            Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
            Err(_) => return Ok(None),
        }
        Ok(Some(text.len()))
    }

    fn replace(
        &self,
        session: &mut Session,
        number: i64,
        text: Option<&str>,
        frame: Option<&[u8]>,
    ) -> Result<()> {
        let sql = "UPDATE neograph_checkpoint_blobs SET blob_text = $4, ngpg_patch = $5,
                ngpg_base = NULL, ngpg_tail = NULL, ngpg_place = NULL
            WHERE thread_id = $1 AND channel = $2 AND version = $3";
        let params: [Param; 5] = [
            (&self.thread_id, Type::TEXT),
            (&self.channel, Type::TEXT),
            (&number, Type::INT8),
            (&text, Type::TEXT),
            (&frame, Type::BYTEA),
        ];
        session.query(sql, &params).map(drop)
    }

    /// Takes the old `window` after the row `whole`.
    fn repack(
        &self,
        session: &mut Session,
        whole: &ValueRow,
        window: Window,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        let (mut numbers, mut frames) = (Vec::new(), Vec::new());
        let (mut bases, mut outdated) = (vec![(whole, window, 0)], Vec::new());
        while let Some((base, window, distance)) = bases.pop() {
            outdated.push(base.number.to_string());
            for &row in self.patches.get(&base.number).into_iter().flatten() {
                let mut window = window.trimmed();
                let patch =
                    (self.values).content(row, Some(base), sealer.as_deref_mut(), &mut window);
                let patch = match patch {
                    Ok(Some(patch)) => patch,
                    Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
                    _ => continue,
                };
                numbers.push(row.number);
                frames
                    .push((row.owner(Some(base))).wrap(compress::pack(patch), sealer.as_deref())?);
                if distance + patch.len() < WINDOW_BYTES {
                    bases.push((row, window, distance + patch.len()));
                }
            }
        }
        let thread: Param = (&self.thread_id, Type::TEXT);
        let channel: Param = (&self.channel, Type::TEXT);
        if !numbers.is_empty() {
            // Citus 13.2 crashes on a subscript of a parameter in SET.
            let sql = "UPDATE neograph_checkpoint_blobs AS b SET ngpg_patch = new.frame
                FROM unnest($3, $4) AS new (number, frame)
                WHERE b.thread_id = $1 AND b.channel = $2 AND b.version = new.number";
            let numbers: Param = (&numbers, Type::INT8_ARRAY);
            let frames: Param = (&frames, Type::BYTEA_ARRAY);
            session.query(sql, &[thread.clone(), channel.clone(), numbers, frames])?;
        }
        let sql = "UPDATE neograph_checkpoints SET ngpg_token = ngpg_token + 1
            WHERE thread_id = $1 AND channel_versions ->> $2 = ANY ($3)";
        let outdated: Param = (&outdated, Type::TEXT_ARRAY);
        session.query(sql, &[thread, channel, outdated]).map(drop)
    }
}
