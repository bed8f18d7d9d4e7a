//! Packing: a byte for the kind, and the content as it is or compressed by zstd.
//!
//! A short patch compresses poorly alone, so it may refer to its [`Window`].

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, ParamSwitch, SafeResult};

use super::limits::MAX_CALL_BYTES;
use crate::{Error, Result};

const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;

/// The first byte of what `seal` makes of packed bytes.
pub(super) const SEALED: u8 = 2;

/// zstd's default. Higher levels save a few percent, and take several times as long.
const LEVEL: i32 = 3;

/// zstd's own header leaves nothing to gain on less.
const SHORTEST_COMPRESSED: usize = 64;

/// The size of a window, and of the longest patch that may refer to one. Twice as much would save
/// another twentieth of a chat, and take twice as long to index.
pub(crate) const WINDOW_BYTES: usize = 64 << 10;

/// A window is indexed anew for each patch, so a patch uses at most this many times its own size.
const WINDOW_PER_BYTE: usize = 48;

/// Matches as short as a word, and tables no larger than a window needs. The checksum shows whether
/// a patch is unpacked with the window that it was packed with.
const IN_WINDOW: [CParameter; 5] = [
    CParameter::ChecksumFlag(true),
    CParameter::CompressionLevel(LEVEL),
    CParameter::MinMatch(4),
    CParameter::HashLog(15),
    CParameter::ChainLog(15),
];

/// zstd takes a dictionary that starts with this for one of its own making.
const DICTIONARY_MARK: [u8; 4] = 0xEC30_A437_u32.to_le_bytes();

thread_local! {
    /// Making either takes longer than working on a small patch.
    static CONTEXTS: RefCell<(CCtx<'static>, DCtx<'static>)> = RefCell::default();
}

fn with_contexts<T>(mut body: impl FnMut(&mut (CCtx, DCtx)) -> T) -> T {
    // A store may be called after this thread's locals have gone, from a static destructor.
    let kept = CONTEXTS.try_with(|contexts| body(&mut contexts.borrow_mut()));
    kept.unwrap_or_else(|_| body(&mut Default::default()))
}

/// Packs `content` so that the server can read it.
pub(super) fn plain(content: &[u8]) -> Vec<u8> {
    [&[PLAIN], content].concat()
}

/// Packs `content`, compressed if that makes it smaller.
pub(crate) fn pack(content: &[u8]) -> Vec<u8> {
    pack_by(content, |out| {
        with_contexts(|(context, _)| context.compress(&mut at_end(out), content, LEVEL))
    })
}

fn pack_after(dictionary: &[u8], content: &[u8], huffman: ParamSwitch) -> Vec<u8> {
    pack_by(content, |out| {
        let mut context = CCtx::create();
        for parameter in IN_WINDOW {
            context.set_parameter(parameter)?;
        }
        context.set_parameter(CParameter::LiteralCompressionMode(huffman))?;
        context.ref_prefix(dictionary)?;
        context.compress2(&mut at_end(out), content)
    })
}

fn pack_by(content: &[u8], compress: impl FnOnce(&mut Vec<u8>) -> SafeResult) -> Vec<u8> {
    if content.len() < SHORTEST_COMPRESSED {
        return plain(content);
    }
    let mut out = Vec::with_capacity(16 + zstd_safe::compress_bound(content.len()));
    out.push(COMPRESSED);
    match compress(&mut out) {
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

fn unreadable() -> Error {
    Error::corrupt("its patch cannot be decompressed")
}

fn content_size(compressed: &[u8]) -> Result<usize> {
    let len = zstd_safe::get_frame_content_size(compressed).ok().flatten();
    let len = len.filter(|&len| len <= MAX_CALL_BYTES as u64);
    len.map(|len| len as usize).ok_or_else(unreadable)
}

/// The reverse of [`pack`].
pub(crate) fn unpack(packed: Cow<[u8]>) -> Result<Cow<[u8]>> {
    if let Cow::Borrowed([PLAIN, content @ ..]) = packed {
        return Ok(content.into());
    }
    let mut content = Vec::new();
    unpack_into(&packed, &mut content)?;
    Ok(content.into())
}

/// Appends what [`unpack`] gives.
pub(crate) fn unpack_into(packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match packed {
        [PLAIN, content @ ..] => out.extend_from_slice(content),
        [COMPRESSED, compressed @ ..] => {
            out.reserve(content_size(compressed)?);
            with_contexts(|(_, context)| context.decompress(&mut at_end(out), compressed))
                .map_err(|_| unreadable())?;
        }
        _ => return Err(unreadable()),
    }
    Ok(())
}

/// The last bytes of a chain's contents: its whole value, and then each patch.
///
/// A writer may know only its last bytes, or none, and still packs correctly.
#[derive(Default)]
pub(crate) struct Window(Vec<u8>);

fn last(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(most)..]
}

fn dictionary(before: &[u8], most: usize) -> &[u8] {
    let dictionary = last(before, most.min(WINDOW_BYTES));
    &dictionary[usize::from(dictionary.starts_with(&DICTIONARY_MARK))..]
}

impl Window {
    /// The window after a whole value.
    pub(crate) fn of(content: &[u8]) -> Self {
        Self(last(content, WINDOW_BYTES).to_vec())
    }

    /// The same, in no more memory than it needs.
    pub(crate) fn trimmed(&self) -> Self {
        Self::of(&self.0)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.capacity()
    }

    pub(crate) fn push(&mut self, content: &[u8]) {
        if self.0.len() > 4 * WINDOW_BYTES {
            self.0.drain(..self.0.len() - WINDOW_BYTES);
        }
        self.0.extend_from_slice(last(content, WINDOW_BYTES));
    }

    /// Packs the chain's next patch, and gives the window after it.
    pub(super) fn pack(&self, patch: &[u8]) -> (Vec<u8>, Self) {
        if patch.len() > WINDOW_BYTES {
            return (pack(patch), Self::of(patch));
        }
        // zstd is quickest where the dictionary adjoins the content.
        let joined = [last(&self.0, WINDOW_BYTES), patch].concat();
        let (before, patch) = joined.split_at(joined.len() - patch.len());
        let dictionary = dictionary(before, patch.len() * WINDOW_PER_BYTE);
        // Building a Huffman table would take half the time of unpacking a patch, and saves little
        // where the window has most of the words.
        let mut packed = pack_after(dictionary, patch, ParamSwitch::Disable);
        if packed.len() > patch.len() / 2 {
            packed = pack_after(dictionary, patch, ParamSwitch::Auto);
        }
        (packed, Self(joined))
    }

    /// Unpacks the content that comes next. The window stays as it is.
    pub(crate) fn unpack<'a>(&mut self, packed: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>> {
        let (compressed, len) = match &*packed {
            [COMPRESSED, compressed @ ..] => (compressed, content_size(compressed)?),
            _ => return unpack(packed),
        };
        if len > WINDOW_BYTES {
            return unpack(packed);
        }
        let end = self.0.len();
        self.0.resize(end + len, 0);
        let (before, patch) = self.0.split_at_mut(end);
        let written = with_contexts(|(_, context)| {
            context.decompress_using_dict(patch, compressed, dictionary(before, WINDOW_BYTES))
        });
        let patch = self.0[end..].to_vec();
        self.0.truncate(end);
        written.map(|_| patch.into()).map_err(|_| unreadable())
    }
}
