//! Making a value's row whole, so that the rows which it rests on can go.
//!
//! That changes the window of the compact patches which follow it closely. So they are packed again
//! without one, and no store may go on from a window that it remembers for them.

use std::collections::HashMap;

use super::value_row::ValueRow;
use super::values::Values;
use super::{Session, load, params};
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
    let keys = followers.iter().chain([&heir]).map(|&it| (channel, it));
    let (values, mut text) = (
        load::values(session, (thread_id, keys.collect()))?,
        Vec::new(),
    );
    let read = values.named(channel, heir).and_then(|row| {
        let sealed = row.frame().filter(|frame| frame::is_sealed(frame));
        let sealer = sealed.map(|_| session.shared.keys.sealer(thread_id, sealed));
        let mut sealer = sealer.transpose()?.flatten();
        let (_, window) = values.assemble(channel, heir, sealer.as_mut(), &mut text)?;
        let utf8 = str::from_utf8(&text).map_err(|_| Error::corrupt("it is not UTF-8"))?;
        Ok((row, sealer, window, utf8))
    });
    let (row, mut sealer, window, text) = match read {
        Ok(read) => read,
        Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
        Err(_) => return Ok(None),
    };
    // Only a compact value has a window. It is stored in a frame, and any other as plain text.
    let packed = window.as_ref().map(|_| compress::pack(text.as_bytes()));
    let frame = packed.map(|it| row.owner(None).wrap(it, sealer.as_ref()));
    let (plain, frame) = (window.is_none().then_some(text), frame.transpose()?);
    let sql = "UPDATE neograph_checkpoint_blobs SET blob_text = $4, ngpg_patch = $5,
            ngpg_base = NULL, ngpg_tail = NULL, ngpg_place = NULL
        WHERE thread_id = $1 AND channel = $2 AND version = $3";
    session.query(sql, &params![thread_id, channel, heir, plain, frame])?;
    if let Some(window) = window {
        repack(session, thread_id, &values, row, window, sealer.as_mut())?;
    }
    Ok(Some(text.len()))
}

/// Packs again, without a window, each patch whose window reached back to the row `whole`. `window`
/// is the one that followed that row before it was made whole.
fn repack(
    session: &mut Session,
    thread_id: &str,
    values: &Values,
    whole: &ValueRow,
    window: Window,
    mut sealer: Option<&mut Sealer>,
) -> Result<()> {
    let (channel, mut by_base) = (whole.channel(), HashMap::<_, Vec<_>>::new());
    for row in values.of(channel) {
        by_base.entry(row.base).or_default().push(row);
    }
    let (mut numbers, mut frames) = (Vec::new(), Vec::new());
    let (mut bases, mut outdated) = (vec![(whole, window, 0)], Vec::new());
    while let Some((base, window, distance)) = bases.pop() {
        outdated.push(base.number.to_string());
        for &row in by_base.get(&Some(base.number)).into_iter().flatten() {
            let mut window = window.trimmed();
            let patch = match values.content(row, Some(base), sealer.as_deref_mut(), &mut window) {
                Ok(Some(patch)) => patch,
                Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
                _ => continue,
            };
            numbers.push(row.number);
            frames.push((row.owner(Some(base))).wrap(compress::pack(patch), sealer.as_deref())?);
            if distance + patch.len() < WINDOW_BYTES {
                bases.push((row, window, distance + patch.len()));
            }
        }
    }
    if !numbers.is_empty() {
        // Citus 13.2 crashes on a subscript of a parameter in SET.
        let sql = "UPDATE neograph_checkpoint_blobs AS b SET ngpg_patch = new.frame
            FROM unnest($3, $4) AS new (number, frame)
            WHERE b.thread_id = $1 AND b.channel = $2 AND b.version = new.number";
        session.query(sql, &params![thread_id, channel, numbers, frames])?;
    }
    // A new token makes the server refuse a save whose baseline still has one of the old windows.
    let sql = "UPDATE neograph_checkpoints SET ngpg_token = ngpg_token + 1
        WHERE thread_id = $1 AND channel_versions ->> $2 = ANY ($3)";
    let params = params![thread_id, channel, outdated];
    session.query(sql, &params).map(drop)
}
