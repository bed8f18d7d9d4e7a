//! Encryption: AES-256-GCM from OpenSSL, under a key derived for each thread.
//!
//! A sealed text is its mark, the key's id, a random nonce, the ciphertext and the tag.

use std::fmt;

use openssl::cipher::Cipher;
use openssl::cipher_ctx::CipherCtx;
use openssl::error::ErrorStack;

use super::compress::{self, SEALED};
use super::digest::{Digest, Fields};
use crate::{Error, ErrorKind, Result, libcrypto};

const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

/// Names a key without giving anything of it away.
pub(crate) type KeyId = [u8; 4];

/// A 32-byte encryption key. It is never printed, and never sent to the server.
#[derive(Clone)]
pub struct Key {
    id: KeyId,
    for_ciphers: [u8; 32],
    for_digests: [u8; 32],
}

impl Key {
    /// A key from 32 random bytes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        if bytes.len() != 32 {
            let len = bytes.len();
            return Err(Error::invalid(format!("a key has 32 bytes, not {len}")));
        }
        let [a, b, c, d, ..] = blake3::derive_key("neograph-pg format 2 key id", bytes);
        Ok(Self {
            id: [a, b, c, d],
            for_ciphers: blake3::derive_key("neograph-pg format 2 ciphers", bytes),
            for_digests: blake3::derive_key("neograph-pg format 2 digests", bytes),
        })
    }

    /// A key from 64 hexadecimal digits.
    pub fn from_hex(text: &str) -> Result<Self> {
        let bytes = blake3::Hash::from_hex(text)
            .map_err(|_| Error::invalid("a key is 64 hexadecimal digits"))?;
        Self::new(bytes.as_bytes())
    }

    /// The name by which errors and [`Status`](crate::Status) know the key.
    pub fn id(&self) -> String {
        show(self.id)
    }

    pub(crate) fn raw_id(&self) -> KeyId {
        self.id
    }

    /// With a key for each thread, no ciphertext opens in another, and random nonces stay far from
    /// repeating.
    pub(crate) fn sealer(&self, thread_id: &str) -> Sealer {
        let derive = |key| blake3::keyed_hash(key, thread_id.as_bytes()).into();
        Sealer {
            id: self.id,
            for_ciphers: derive(&self.for_ciphers),
            for_digests: derive(&self.for_digests),
            opener: None,
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id())
    }
}

/// The key that a sealed text names.
pub(crate) fn key_of(sealed: &[u8]) -> Option<KeyId> {
    sealed.strip_prefix(&[SEALED])?.first_chunk().copied()
}

fn show(id: KeyId) -> String {
    format!("{:08x}", u32::from_be_bytes(id))
}

/// The keys that a reader has, and whether it takes rows that no key vouches for.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    pub(crate) all: Vec<Key>,
    pub(crate) accept_plain: bool,
}

impl Keys {
    /// What opens a row's `sealed` text, or nothing for a plain row that is acceptable.
    pub(crate) fn sealer(&self, thread_id: &str, sealed: Option<&[u8]>) -> Result<Option<Sealer>> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Key, message));
        let id = match sealed {
            None if self.all.is_empty() || self.accept_plain => return Ok(None),
            None => {
                return refuse(
                    "it is not encrypted, and the store has keys; during a change-over set \
                     accept_plain, and run `neograph-pg convert --to encrypted`"
                        .to_owned(),
                );
            }
            Some(sealed) => key_of(sealed).ok_or_else(inauthentic)?,
        };
        match self.all.iter().find(|key| key.id == id) {
            Some(key) => Ok(Some(key.sealer(thread_id))),
            None => refuse(format!(
                "it is encrypted with the key whose id is {}, which was not given",
                show(id)
            )),
        }
    }
}

/// What was `opened`, or nothing if it is encrypted and the reader has no keys at all. A listing
/// goes on without such a part, so that whoever looks after the database needs no key for it.
pub(crate) fn unless_keyless<T>(keys: &Keys, opened: Result<T>) -> Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::Key && keys.all.is_empty() => Ok(None),
        opened => opened.map(Some),
    }
}

/// One key, for one thread.
pub(crate) struct Sealer {
    pub(crate) id: KeyId,
    for_ciphers: [u8; 32],
    for_digests: [u8; 32],
    /// Kept, because setting up a key takes longer than opening a small patch.
    opener: Option<CipherCtx>,
}

fn inauthentic() -> Error {
    Error::corrupt("an encrypted row was altered or moved")
}

impl From<ErrorStack> for Error {
    fn from(error: ErrorStack) -> Self {
        Self::new(ErrorKind::Internal, format!("OpenSSL failed: {error}"))
    }
}

/// What is stored for a value's digest: with a key, nothing by which a guess could be confirmed.
pub(crate) fn stored_digest(sealer: Option<&Sealer>, digest: &Digest) -> Digest {
    sealer.map_or(*digest, |sealer| {
        blake3::keyed_hash(&sealer.for_digests, digest).into()
    })
}

impl Sealer {
    /// Encrypts `plain`, so that it opens only together with `binding`.
    pub(super) fn seal(&self, binding: &Fields, plain: &[u8]) -> Result<Vec<u8>> {
        libcrypto::require_running()?;
        let mut nonce = [0; NONCE_BYTES];
        // From the system, because a forked process would repeat a generator's numbers.
        getrandom::fill(&mut nonce).expect("the system has randomness");
        let mut sealed = [&[SEALED][..], &self.id, &nonce].concat();
        sealed.reserve(plain.len() + TAG_BYTES + 1);
        let (mut cipher, mut tag) = (CipherCtx::new()?, [0; TAG_BYTES]);
        let key = Some(&self.for_ciphers[..]);
        cipher.encrypt_init(Some(Cipher::aes_256_gcm()), key, Some(&nonce))?;
        cipher.cipher_update(binding.bytes(), None)?;
        cipher.cipher_update_vec(plain, &mut sealed)?;
        cipher.cipher_final_vec(&mut sealed)?;
        cipher.tag(&mut tag)?;
        sealed.extend_from_slice(&tag);
        Ok(sealed)
    }

    pub(super) fn open(&mut self, binding: &Fields, sealed: &[u8]) -> Result<Vec<u8>> {
        libcrypto::require_running()?;
        let parts = || {
            let rest = sealed.strip_prefix(&[SEALED])?.strip_prefix(&self.id)?;
            let (nonce, rest) = rest.split_first_chunk::<NONCE_BYTES>()?;
            Some((nonce, rest.split_last_chunk::<TAG_BYTES>()?))
        };
        let (nonce, (text, tag)) = parts().ok_or_else(inauthentic)?;
        let cipher = match &mut self.opener {
            Some(cipher) => cipher,
            none => {
                let mut cipher = CipherCtx::new()?;
                cipher.decrypt_init(Some(Cipher::aes_256_gcm()), Some(&self.for_ciphers), None)?;
                none.insert(cipher)
            }
        };
        let mut plain = Vec::with_capacity(text.len() + 1);
        cipher.decrypt_init(None, None, Some(nonce))?;
        cipher.cipher_update(binding.bytes(), None)?;
        cipher.cipher_update_vec(text, &mut plain)?;
        cipher.set_tag(tag)?;
        let verdict = cipher.cipher_final_vec(&mut plain);
        verdict.map(|_| plain).map_err(|_| inauthentic())
    }

    /// Compresses and encrypts JSON texts, which never hold a NUL byte.
    pub(super) fn seal_texts(&self, binding: &Fields, texts: &[&str]) -> Result<Vec<u8>> {
        self.seal(binding, &compress::pack(texts.join("\0").as_bytes()))
    }

    pub(super) fn open_texts<const N: usize>(
        &mut self,
        binding: &Fields,
        sealed: &[u8],
    ) -> Result<[String; N]> {
        let joined = compress::unpack(self.open(binding, sealed)?.into())?.into_owned();
        let joined = String::from_utf8(joined).map_err(|_| inauthentic())?;
        let texts: Vec<_> = joined.split('\0').map(str::to_owned).collect();
        texts.try_into().map_err(|_| inauthentic())
    }
}
