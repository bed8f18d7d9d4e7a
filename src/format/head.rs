//! A checkpoint's own row: everything but its values.

use std::collections::BTreeMap;

use super::digest::{Digest, Fields};
use super::envelope;
use super::numbers::{self, WHOLE_STATE};
use super::seal::{Keys, Sealer};
use super::shape::{Extent, Layout};
use crate::json::to_text;
use crate::{Checkpoint, Error, Json, Result, Storage};

/// In front of a shape whose extras are in an envelope. It is not JSON, so a release that knows
/// nothing of this throws.
pub(super) const ENVELOPED: &str = ",";

/// The shape of a checkpoint whose whole state is one value.
pub(super) const NO_SHAPE: &str = "null";

/// The columns of a row of `neograph_checkpoints`, as stored.
#[derive(Default)]
pub(crate) struct Head {
    /// The fields that have a column of their own. Its JSON fields and its phase are unset.
    pub(crate) routing: Checkpoint,
    /// With its mark.
    pub(crate) phase: String,
    pub(crate) global_version: i64,
    pub(crate) metadata: String,
    /// Missing in rows that NeoGraph's own stores wrote.
    pub(crate) shape: Option<String>,
    pub(crate) versions: Option<String>,
    /// NeoGraph 0.16's `checkpoint_shape`.
    pub(crate) their_shape: Option<String>,
    /// Missing in format 1, and in rows that others wrote or edited.
    pub(crate) digest: Option<Vec<u8>>,
    /// The metadata and the versions of an encrypted checkpoint.
    pub(crate) sealed: Option<Vec<u8>>,
}

/// A checkpoint that lacks only its values.
pub(crate) struct Outline {
    /// Its `channel_values` is unset.
    pub(crate) checkpoint: Checkpoint,
    pub(crate) shape: String,
    /// Where in the shape the values go.
    pub(crate) extents: Vec<Extent>,
    pub(crate) storage: Storage,
    pub(crate) sealer: Option<Sealer>,
}

/// The one value of a compact or encrypted checkpoint, in a text of `len` bytes.
pub(super) fn whole_state(len: usize) -> Extent {
    Extent {
        channel: WHOLE_STATE.to_owned(),
        version: 0,
        span: 0..len,
    }
}

impl Head {
    /// What a resume goes by, and the stored digests of the values in the order of their names.
    fn fields(&self, values: &[Digest]) -> Fields {
        let (mut fields, routing) = (Fields::default(), &self.routing);
        fields
            .text(&routing.parent_id)
            .text(&routing.current_node)
            .text(to_text(&(&routing.next_nodes, &routing.barrier_state)))
            .text(&self.phase)
            .number(routing.step)
            .number(routing.timestamp)
            .number(routing.schema_version.into())
            .text(values.as_flattened());
        fields
    }

    pub(super) fn digest(&self, values: &[Digest]) -> Vec<u8> {
        let [shape, versions] = [&self.shape, &self.versions].map(|it| it.as_deref().unwrap_or(""));
        let texts = [&self.metadata, shape, versions];
        self.fields(values).row_digest(&texts)
    }

    /// What the sealed column is bound to. Its key binds it to the thread.
    pub(super) fn binding(&self, values: &[Digest]) -> Fields {
        let mut fields = self.fields(values);
        fields.text("checkpoint").text(&self.routing.id);
        fields
    }

    /// Checks the row against the `values` that it names in `numbers`, and decrypts it.
    pub(crate) fn open(
        mut self,
        numbers: &BTreeMap<String, i64>,
        values: &[Digest],
        keys: &Keys,
    ) -> Result<Outline> {
        let (interrupt_phase, whole) = numbers::parse_phase(&self.phase)?;
        let sealed =
            (whole == Some(Storage::Encrypted)).then(|| self.sealed.as_deref().unwrap_or_default());
        let mut sealer = keys.sealer(&self.routing.thread_id, sealed)?;
        if let Some((sealer, sealed)) = sealer.as_mut().zip(sealed) {
            let [metadata, versions] = sealer.open_texts(&self.binding(values), sealed)?;
            (self.metadata, self.versions) = (metadata, Some(versions));
        } else if let Some(digest) = &self.digest {
            if *digest != self.digest(values) {
                return Err(Error::corrupt("its row does not match its digest"));
            }
        } else {
            self.check_json()?;
        }
        let (shape, extents) = match whole {
            Some(_) => (NO_SHAPE.to_owned(), vec![whole_state(NO_SHAPE.len())]),
            None => {
                let shape = self.take_shape(numbers)?;
                let extents = Layout::of(&shape)?.extents;
                (shape, extents)
            }
        };
        // Unless the rows and the extents match, some value would load as null or not at all.
        if extents.len() != numbers.len()
            || extents.iter().any(|it| !numbers.contains_key(&it.channel))
        {
            return Err(Error::corrupt(
                "channel_versions does not name the state's channels",
            ));
        }
        let checkpoint = Checkpoint {
            interrupt_phase,
            metadata: Json::trusted(self.metadata),
            channel_versions: self.versions.map(Json::trusted).unwrap_or_default(),
            ..self.routing
        };
        Ok(Outline {
            checkpoint,
            shape,
            extents,
            storage: whole.unwrap_or(Storage::Compatible),
            sealer,
        })
    }

    /// The least that can be asked of a row without a digest.
    fn check_json(&self) -> Result<()> {
        let shape = (self.shape.as_deref()).map(|shape| shape.trim_start_matches(ENVELOPED));
        let texts = [
            ("metadata", Some(self.metadata.as_str())),
            ("shape", shape),
            ("channel_versions", self.versions.as_deref()),
            ("checkpoint_shape", self.their_shape.as_deref()),
        ];
        texts.into_iter().try_for_each(|(what, text)| {
            Json::check(text.unwrap_or("null").as_bytes()).map_err(|error| error.context(what))
        })
    }

    /// The shape with its extras. The metadata is taken out of its envelope.
    fn take_shape(&mut self, numbers: &BTreeMap<String, i64>) -> Result<String> {
        let (shape, is_ours) = match (self.shape.take(), &self.their_shape) {
            (Some(shape), _) => match shape.strip_prefix(ENVELOPED) {
                Some(hollow) => (hollow.to_owned(), true),
                None => return Ok(shape),
            },
            (None, Some(theirs)) => {
                let (shape, versions) = envelope::our_shape(theirs, numbers)?;
                self.versions = Some(versions.to_owned());
                (shape, false)
            }
            (None, None) => (
                envelope::shape_from_versions(numbers, self.global_version),
                false,
            ),
        };
        let (shape, metadata) = match (envelope::open(&self.metadata)?, is_ours) {
            (Some(contents), true) => (contents.fill(&shape)?, contents.metadata),
            (Some(contents), false) => (contents.extend(&shape)?, contents.metadata),
            (None, true) => return Err(Error::corrupt("the metadata has lost its envelope")),
            (None, false) => return Ok(shape),
        };
        self.metadata = metadata.to_owned();
        Ok(shape)
    }
}
