//! What the column `ngpg_patch` holds: a patch, or a whole text where the row has no base.
//!
//! A frame is that content, packed as in `compress.rs`, and then either checksummed or sealed. Both
//! cover the row's digest and its base's. So a chain can be checked row by row, without putting
//! each value together.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::compress::SEALED;
use super::digest::{Digest, Fields};
use super::seal::Sealer;
use crate::{Error, Result};

/// The row that a frame belongs to.
pub(crate) struct Owner {
    pub(crate) number: i64,
    /// As stored.
    pub(crate) digest: Digest,
    pub(crate) base_digest: Option<Digest>,
}

impl Owner {
    /// The frame of its `packed` content.
    pub(crate) fn wrap(&self, mut packed: Vec<u8>, sealer: Option<&Sealer>) -> Result<Vec<u8>> {
        if let Some(sealer) = sealer {
            return sealer.seal(&self.binding(), &packed);
        }
        packed.extend(self.checksum(&packed));
        Ok(packed)
    }

    /// The reverse of [`wrap`](Self::wrap). It fails on a frame that was altered, or is another's.
    pub(crate) fn unwrap<'a>(
        &self,
        frame: &'a [u8],
        sealer: Option<&mut Sealer>,
    ) -> Result<Cow<'a, [u8]>> {
        if let Some(sealer) = sealer {
            return sealer.open(&self.binding(), frame).map(Cow::Owned);
        }
        match frame.split_last_chunk() {
            Some((packed, checksum)) if self.checksum(packed) == *checksum => Ok(packed.into()),
            _ => Err(Error::corrupt("its patch does not match its checksum")),
        }
    }

    fn checksum(&self, packed: &[u8]) -> [u8; 8] {
        let digests = [self.digest, self.base_digest.unwrap_or_default()];
        xxh3_64_with_seed(packed, xxh3_64(digests.as_flattened())).to_be_bytes()
    }

    fn binding(&self) -> Fields {
        let mut fields = Fields::default();
        fields.text("value").number(self.number).text(self.digest);
        fields.text(self.base_digest.as_ref().map_or(&[][..], |digest| digest));
        fields
    }
}

pub(crate) fn is_sealed(frame: &[u8]) -> bool {
    frame.first() == Some(&SEALED)
}
