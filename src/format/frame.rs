//! What the column `ngpg_patch` holds: a patch, or a whole text where the row has no base.
//!
//! A frame is a byte for its kind, the content as it is or compressed by zstd, and a checksum.
//! An encrypted frame is the first two, sealed.
//!
//! The checksum or the seal covers the row's digest and its base's. So a row can be checked by
//! itself, without putting its value together.

use std::borrow::Cow;
use std::cell::RefCell;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::digest::{Digest, Fields};
use super::limits::MAX_CALL_BYTES;
use super::seal::{SEALED, Sealer};
use crate::{Error, Result};

const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;

/// Higher levels save a few percent, and take several times as long.
const LEVEL: i32 = 1;

/// zstd's own header leaves nothing to gain on less.
const SHORTEST_COMPRESSED: usize = 64;

/// The row that a frame belongs to.
pub(crate) struct Place<'a> {
    pub(crate) filed: i64,
    /// As stored.
    pub(crate) digest: &'a Digest,
    pub(crate) base_digest: Option<&'a Digest>,
}

impl Place<'_> {
    fn checksum(&self, bytes: &[u8]) -> [u8; 8] {
        let digests = [*self.digest, self.base_digest.copied().unwrap_or_default()];
        xxh3_64_with_seed(bytes, xxh3_64(digests.as_flattened())).to_be_bytes()
    }

    fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.text("value").number(self.filed).text(self.digest);
        fields.text(self.base_digest.map_or(&[][..], |digest| digest));
        fields
    }
}

/// How a frame holds its content.
#[derive(Clone, Copy)]
pub(crate) enum Wrapping<'a> {
    /// The server can read it.
    Plain,
    Compressed,
    Sealed(&'a Sealer),
}

pub(crate) fn wrap(content: &[u8], wrapping: Wrapping, place: &Place) -> Result<Vec<u8>> {
    let mut frame = match wrapping {
        Wrapping::Plain => plain(content),
        Wrapping::Compressed => deflate(content),
        Wrapping::Sealed(sealer) => return sealer.seal(place.fields().bytes(), &deflate(content)),
    };
    frame.extend(place.checksum(&frame));
    Ok(frame)
}

/// Checks a frame, and decrypts it. [`inflate`] makes the content of the result.
pub(crate) fn check<'a>(
    frame: &'a [u8],
    sealer: Option<&mut Sealer>,
    place: &Place,
) -> Result<Cow<'a, [u8]>> {
    if let Some(sealer) = sealer {
        return sealer.open(place.fields().bytes(), frame).map(Cow::Owned);
    }
    match frame.split_last_chunk() {
        Some((bytes, checksum)) if place.checksum(bytes) == *checksum => Ok(bytes.into()),
        _ => Err(Error::corrupt("its patch does not match its checksum")),
    }
}

pub(crate) fn is_sealed(frame: &[u8]) -> bool {
    frame.first() == Some(&SEALED)
}

fn plain(content: &[u8]) -> Vec<u8> {
    [&[PLAIN], content].concat()
}

thread_local! {
    /// Making either takes longer than working on a small patch.
    static CONTEXTS: RefCell<(CCtx<'static>, DCtx<'static>)> = RefCell::default();
}

fn with_contexts<T>(mut body: impl FnMut(&mut (CCtx, DCtx)) -> T) -> T {
    // A store may be called after this thread's locals have gone, from a static destructor.
    let kept = CONTEXTS.try_with(|contexts| body(&mut contexts.borrow_mut()));
    kept.unwrap_or_else(|_| body(&mut Default::default()))
}

/// The kind, and the content compressed if that makes it smaller.
pub(super) fn deflate(content: &[u8]) -> Vec<u8> {
    if content.len() < SHORTEST_COMPRESSED {
        return plain(content);
    }
    let mut out = Vec::with_capacity(16 + zstd_safe::compress_bound(content.len()));
    out.push(COMPRESSED);
    let written =
        with_contexts(|(context, _)| context.compress(&mut at_end(&mut out), content, LEVEL));
    match written {
        Ok(len) if len < content.len() => out,
        _ => plain(content),
    }
}

fn at_end(out: &mut Vec<u8>) -> std::io::Cursor<&mut Vec<u8>> {
    let end = out.len() as u64;
    let mut cursor = std::io::Cursor::new(out);
    cursor.set_position(end);
    cursor
}

/// The reverse of [`deflate`].
pub(crate) fn inflate(bytes: Cow<[u8]>) -> Result<Cow<[u8]>> {
    if let Cow::Borrowed([PLAIN, content @ ..]) = bytes {
        return Ok(content.into());
    }
    let mut content = Vec::new();
    inflate_into(&bytes, &mut content)?;
    Ok(content.into())
}

/// Appends what [`inflate`] gives.
pub(crate) fn inflate_into(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let unreadable = || Error::corrupt("its patch cannot be decompressed");
    match bytes {
        [PLAIN, content @ ..] => out.extend_from_slice(content),
        [COMPRESSED, packed @ ..] => {
            let len = zstd_safe::get_frame_content_size(packed).ok().flatten();
            let len = len.filter(|&len| len <= MAX_CALL_BYTES as u64);
            out.reserve(len.ok_or_else(unreadable)? as usize);
            with_contexts(|(_, context)| context.decompress(&mut at_end(out), packed))
                .map_err(|_| unreadable())?;
        }
        _ => return Err(unreadable()),
    }
    Ok(())
}
