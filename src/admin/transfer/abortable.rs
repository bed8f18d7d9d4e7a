//! A user's stream that may block for ever, and yet holds up neither a cancellation nor `close`.
//!
//! Each read or write is an errand. When the call is aborted, a stream that is stuck stays with the
//! errand's thread, which drops it if it ever returns.

use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::Result;
use crate::connect::{Errands, Leash};
use crate::db::Session;
use crate::sync::Mutex;

/// Reads or writes as the stream inside does, within [`Watch::during`].
pub(super) struct Abortable<S> {
    /// Gone once an errand has been left behind with it.
    stream: Option<S>,
    watch: Watch,
}

/// Tells an [`Abortable`] which connection's abort ends its waits. A call can have another
/// connection for each of its steps.
#[derive(Clone, Default)]
pub(super) struct Watch(Arc<Mutex<Arc<Leash>>>);

pub(super) fn abortable<S>(stream: S) -> (Abortable<S>, Watch) {
    let (stream, watch) = (Some(stream), Watch::default());
    let same = watch.clone();
    (Abortable { stream, watch }, same)
}

impl Watch {
    /// Runs a step that uses the stream. If the step fails after an abort, the error is the
    /// abort's, and not whatever the step made of a broken stream.
    pub(super) fn during<T>(
        &self,
        session: &mut Session,
        step: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        *self.0.lock() = Arc::clone(&session.connection.leash);
        step(session).or_else(|error| self.require_unaborted().and(Err(error)))
    }

    fn require_unaborted(&self) -> Result<()> {
        self.0.lock().abort_reason().map_or(Ok(()), Err)
    }
}

impl<S: Send + 'static> Abortable<S> {
    fn lend<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut S) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let mut stream = self.stream.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let errand = move || Ok((work(&mut stream), stream));
        let returned = Errands::default().run(|| self.watch.require_unaborted(), errand);
        let (result, stream) = returned.map_err(io::Error::other)?;
        self.stream = Some(stream);
        result
    }
}

impl<S: Read + Send + 'static> Read for Abortable<S> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut bytes = vec![0; into.len()];
        let (count, bytes) = self.lend(move |stream| Ok((stream.read(&mut bytes)?, bytes)))?;
        into[..count].copy_from_slice(&bytes[..count]);
        Ok(count)
    }
}

impl<S: Write + Send + 'static> Write for Abortable<S> {
    /// Writes all of `bytes` and flushes them, which takes one errand and not two.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let copy = bytes.to_vec();
        self.lend(move |stream| stream.write_all(&copy).and_then(|()| stream.flush()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
