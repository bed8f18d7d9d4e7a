//! A pending write's row.

use super::digest::Fields;
use super::limits::{self, MAX_CALL_BYTES};
use super::seal::{Key, Keys};
use crate::{Error, ErrorKind, Json, PendingWrite, Result};

/// In the JSON columns of an encrypted row.
const HIDDEN: &str = r#""encrypted""#;

/// A pending write as stored.
pub(crate) struct WriteRow {
    pub(crate) thread_id: String,
    pub(crate) parent_id: String,
    pub(crate) write: PendingWrite,
    /// Missing in format 1, and in rows that others wrote or edited.
    pub(crate) digest: Option<Vec<u8>>,
    pub(crate) sealed: Option<Vec<u8>>,
}

fn texts(write: &PendingWrite) -> [&str; 3] {
    [&write.writes, &write.command, &write.sends].map(Json::as_str)
}

/// The size of a pending write's JSON.
pub(crate) fn bytes(write: &PendingWrite) -> usize {
    texts(write).iter().map(|text| text.len()).sum()
}

fn check_json(write: &PendingWrite) -> Result<()> {
    let checked = texts(write).map(|text| Json::check(text.as_bytes()));
    (checked.into_iter().collect::<Result<()>>()).map_err(|it| it.with_kind(ErrorKind::Corrupt))
}

impl WriteRow {
    /// Checks the write, and encrypts it if there is a `key`.
    pub(crate) fn new(
        thread_id: &str,
        parent_id: &str,
        write: PendingWrite,
        key: Option<&Key>,
    ) -> Result<Self> {
        limits::check_key(&[
            ("thread id", thread_id),
            ("parent checkpoint id", parent_id),
            ("task id", &write.task_id),
        ])?;
        limits::check_name("task path", &write.task_path)?;
        limits::check_name("a node's name", &write.node_name)?;
        limits::check_value("the pending write's writes", &write.writes)?;
        limits::check_value("the pending write's command", &write.command)?;
        limits::check_value("the pending write's sends", &write.sends)?;
        limits::check_size(bytes(&write), MAX_CALL_BYTES)
            .map_err(|error| error.context("pending write"))?;
        let mut row = Self {
            thread_id: thread_id.to_owned(),
            parent_id: parent_id.to_owned(),
            write,
            digest: None,
            sealed: None,
        };
        match key {
            Some(key) => {
                let sealer = key.sealer(thread_id);
                row.sealed = Some(sealer.seal_texts(&row.binding(), &texts(&row.write))?);
                row.set([HIDDEN; 3].map(str::to_owned));
            }
            None => row.digest = Some(row.fields().row_digest(&texts(&row.write))),
        }
        Ok(row)
    }

    /// The write, checked and decrypted.
    pub(crate) fn open(mut self, keys: &Keys) -> Result<PendingWrite> {
        self.unseal(keys).map_err(|error| self.locate(error))?;
        Ok(self.write)
    }

    /// Fails where [`open`](Self::open) would, or where the engine could not parse what that gives.
    pub(crate) fn check(mut self, keys: &Keys) -> Result<()> {
        let checked = self.unseal(keys).and_then(|()| check_json(&self.write));
        checked.map_err(|error| self.locate(error))
    }

    /// Says which pending write `error` is about.
    fn locate(&self, error: Error) -> Error {
        let (task, thread_id) = (&self.write.task_id, &self.thread_id);
        let context = format!("the pending write of task {task:?} in thread {thread_id:?}");
        error.context(context)
    }

    fn unseal(&mut self, keys: &Keys) -> Result<()> {
        let sealed = self.sealed.as_deref();
        if let Some((mut sealer, sealed)) = keys.sealer(&self.thread_id, sealed)?.zip(sealed) {
            let texts = sealer.open_texts(&self.binding(), sealed)?;
            self.set(texts);
            return Ok(());
        }
        let texts = texts(&self.write);
        match &self.digest {
            Some(digest) if *digest == self.fields().row_digest(&texts) => Ok(()),
            None if texts != [HIDDEN; 3] => check_json(&self.write),
            _ => Err(Error::corrupt("its row does not match its digest")),
        }
    }

    fn set(&mut self, texts: [String; 3]) {
        let write = &mut self.write;
        [write.writes, write.command, write.sends] = texts.map(Json::trusted);
    }

    fn fields(&self) -> Fields {
        let (mut fields, write) = (Fields::default(), &self.write);
        fields.text(&write.task_id).text(&write.task_path);
        fields.text(&write.node_name);
        fields.number(write.step).number(write.timestamp);
        fields
    }

    /// What the sealed column is bound to. Its key binds it to the thread.
    fn binding(&self) -> Fields {
        let mut fields = self.fields();
        fields.text("pending write").text(&self.parent_id);
        fields
    }
}
