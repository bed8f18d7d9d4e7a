//! Export and import, through a C++ stream.

use std::io;

use cxx::SharedPtr;

use super::ffi::shared::{Reply, SelectionIn, Stream, TransferOut};
use super::{Handle, Operation, Output};
use crate::{ExportOptions, Exported, Imported};

impl Handle {
    pub(super) fn export_threads(
        &self,
        threads: &SelectionIn,
        sink: SharedPtr<Stream>,
    ) -> Box<Operation> {
        self.operation(|store| {
            let (thread_ids, prefix) = threads.get()?;
            Ok(store.export(ExportOptions { thread_ids, prefix }, Io(sink)))
        })
    }

    pub(super) fn import_threads(&self, source: SharedPtr<Stream>) -> Box<Operation> {
        self.operation(|store| Ok(store.import(Io(source), |_, _| ())))
    }
}

struct Io(SharedPtr<Stream>);

fn failed() -> io::Error {
    io::Error::other("the stream failed")
}

impl io::Read for Io {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).try_into().map_err(|_| failed())
    }
}

impl io::Write for Io {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.0
            .write(lines)
            .then_some(lines.len())
            .ok_or_else(failed)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<Exported> for Output {
    fn from(exported: Exported) -> Self {
        Self::from(Imported {
            families: exported.families,
            checkpoints: exported.checkpoints,
            pending_writes: exported.pending_writes,
            unchanged: 0,
        })
    }
}

impl From<Imported> for Output {
    fn from(imported: Imported) -> Self {
        let transfer = TransferOut {
            families: imported.families,
            checkpoints: imported.checkpoints,
            pending_writes: imported.pending_writes,
            unchanged: imported.unchanged,
        };
        Reply {
            transfer,
            ..Reply::default()
        }
        .into()
    }
}
