//! Digests. Users choose the text, so a collision must be out of their reach.

/// BLAKE3 of a value's text.
pub(crate) type Digest = [u8; blake3::OUT_LEN];

/// A row's digest only has to show damage, so half of one is kept.
const ROW_DIGEST_BYTES: usize = 16;

pub(crate) fn digest(text: &[u8]) -> Digest {
    blake3::hash(text).into()
}

/// A row's fields as one string of bytes, from which they could be told apart again.
pub(crate) struct Fields(Vec<u8>);

impl Default for Fields {
    fn default() -> Self {
        Self(Vec::with_capacity(512))
    }
}

impl Fields {
    pub(crate) fn text(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.number(field.len() as i64).0.extend_from_slice(field);
        self
    }

    pub(crate) fn number(&mut self, field: i64) -> &mut Self {
        self.0.extend_from_slice(&field.to_be_bytes());
        self
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The digest of these fields and then `texts`, which may be too large to copy.
    pub(crate) fn row_digest(&self, texts: &[&str]) -> Vec<u8> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.0);
        for text in texts {
            hasher.update(&(text.len() as u64).to_be_bytes());
            hasher.update(text.as_bytes());
        }
        hasher.finalize().as_bytes()[..ROW_DIGEST_BYTES].to_vec()
    }
}
