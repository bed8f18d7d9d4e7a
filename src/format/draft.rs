//! A checkpoint that has been checked, and split into its own row and its values.

use std::mem::take;

use super::digest::Digest;
use super::head::{self, ENVELOPED, Head, NO_SHAPE};
use super::limits::{self, MAX_CALL_BYTES, MAX_VALUE_BYTES};
use super::seal::{Key, Sealer};
use super::shape::{Extent, Layout};
use super::{envelope, numbers};
use crate::{Checkpoint, Result, Storage, lineage};

pub(crate) struct Draft {
    pub(crate) head: Head,
    pub(crate) state: String,
    /// The values that get rows, in the order of their names.
    pub(crate) extents: Vec<Extent>,
    pub(crate) storage: Storage,
    pub(crate) sealer: Option<Sealer>,
    /// The size of its JSON.
    pub(crate) bytes: usize,
    /// The metadata and the versions, if they are to be encrypted.
    secrets: Option<[String; 2]>,
}

impl Draft {
    /// `key` is needed for encrypted storage, and ignored otherwise.
    pub(crate) fn new(
        mut checkpoint: Checkpoint,
        storage: Storage,
        key: Option<&Key>,
    ) -> Result<Self> {
        let (bytes, layout) = check(&checkpoint)?;
        let key = key.filter(|_| storage == Storage::Encrypted);
        let sealer = key.map(|key| key.sealer(&checkpoint.thread_id));
        let state = take(&mut checkpoint.channel_values).into_string();
        let metadata = take(&mut checkpoint.metadata).into_string();
        let versions = take(&mut checkpoint.channel_versions).into_string();
        let mut head = Head {
            phase: numbers::marked_phase(checkpoint.interrupt_phase, storage),
            shape: Some(NO_SHAPE.to_owned()),
            routing: checkpoint,
            ..Head::default()
        };
        let (mut extents, mut secrets) = (vec![head::whole_state(state.len())], None);
        if sealer.is_some() {
            head.metadata = lineage::routing_in(&metadata);
            secrets = Some([metadata, versions]);
        } else {
            (head.metadata, head.global_version) = (metadata, layout.global_version);
            if storage == Storage::Compatible {
                let mut shape = layout.hollow(&state);
                if envelope::is_needed(&layout, &head.metadata) {
                    head.metadata = envelope::wrap(&state, &layout, &head.metadata);
                    head.their_shape = Some(envelope::their_shape(&shape, &layout, &versions)?);
                    shape.insert_str(0, ENVELOPED);
                }
                (head.shape, extents) = (Some(shape), layout.extents);
                extents.sort_unstable_by(|a, b| a.channel.cmp(&b.channel));
            }
            head.versions = Some(versions);
        }
        Ok(Self {
            head,
            state,
            extents,
            storage,
            sealer,
            bytes,
            secrets,
        })
    }

    /// Ties the head to its values, by their stored digests.
    pub(super) fn sign(&mut self, values: &[Digest]) -> Result<()> {
        match (&self.sealer, &self.secrets) {
            (Some(sealer), Some([metadata, versions])) => {
                let binding = self.head.binding(values);
                self.head.sealed = Some(sealer.seal_texts(&binding, &[metadata, versions])?);
            }
            _ => self.head.digest = Some(self.head.digest(values)),
        }
        Ok(())
    }
}

/// Checks every limit. They are the same in each storage, so that any checkpoint can be converted.
fn check(checkpoint: &Checkpoint) -> Result<(usize, Layout)> {
    let thread = ("thread id", checkpoint.thread_id.as_str());
    limits::check_key(&[thread, ("checkpoint id", &checkpoint.id)])?;
    limits::check_name("parent id", &checkpoint.parent_id)?;
    let barriers = checkpoint.barrier_state.iter();
    let in_barriers = barriers.flat_map(|(barrier, arrived)| arrived.iter().chain([barrier]));
    let nodes = in_barriers.chain(&checkpoint.next_nodes);
    for node in nodes.chain([&checkpoint.current_node]) {
        limits::check_name("a node's name", node)?;
    }
    let parts = [
        &checkpoint.channel_values,
        &checkpoint.channel_versions,
        &checkpoint.metadata,
    ];
    let bytes = parts.iter().map(|json| json.as_str().len()).sum();
    limits::check_size(bytes, MAX_CALL_BYTES).map_err(|error| error.context("checkpoint"))?;
    limits::check_value("metadata", &checkpoint.metadata)?;
    limits::check_value("channel_versions", &checkpoint.channel_versions)?;
    let layout = Layout::of(checkpoint.channel_values.as_str())?;
    for Extent { channel, span, .. } in &layout.extents {
        limits::check_key(&[thread, ("channel name", channel)])?;
        limits::check_size(span.len(), MAX_VALUE_BYTES)
            .map_err(|error| error.context(format_args!("channel {channel:?}")))?;
    }
    Ok((bytes, layout))
}
