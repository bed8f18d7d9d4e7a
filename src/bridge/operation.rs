//! A [`Call`] of any result type, as C++ holds it.

use std::sync::Arc;

use cxx::SharedPtr;

use super::ClaimHandle;
use super::ffi::shared::{CheckpointOut, Failure, Reply, Waker};
use crate::error::contain;
use crate::sync::Mutex;
use crate::{Call, Canceller, Checkpoint, Claim, Error, ErrorKind, Result};

/// A result in the form that crosses.
#[derive(Default)]
pub(super) struct Output {
    pub(super) reply: Reply,
    pub(super) checkpoints: Option<Box<dyn Iterator<Item = Result<Checkpoint>> + Send>>,
    pub(super) claim: Option<Claim>,
}

type Done = Box<dyn FnOnce(Result<Output>) + Send>;

/// Runs a call: to its end, or, given a callback, in the background.
type Run = Box<dyn FnOnce(Option<Done>) -> Result<Begun> + Send>;

#[expect(clippy::large_enum_variant, reason = "only returned, and never kept")]
enum Begun {
    Finished(Output),
    Started(Canceller),
}

pub(super) struct Operation {
    run: Mutex<Option<Result<Run>>>,
    canceller: Mutex<Option<Canceller>>,
    result: Arc<Mutex<Result<Output>>>,
}

fn out_of_turn() -> Error {
    Error::new(ErrorKind::Internal, "an operation was used out of turn")
}

impl Operation {
    pub(super) fn new<T: Into<Output> + Send + 'static>(
        make: impl FnOnce() -> Result<Call<T>>,
    ) -> Box<Self> {
        Self::converting(make, Into::into)
    }

    pub(super) fn converting<T: Send + 'static>(
        make: impl FnOnce() -> Result<Call<T>>,
        convert: impl FnOnce(T) -> Output + Send + 'static,
    ) -> Box<Self> {
        let run = contain(make).map(|call| -> Run {
            Box::new(|done| match done {
                None => call.wait().map(|value| Begun::Finished(convert(value))),
                Some(done) => Ok(Begun::Started(
                    call.start(|result| done(result.map(convert))),
                )),
            })
        });
        Self::running(run)
    }

    /// An operation that succeeds at once.
    pub(super) fn nothing() -> Box<Self> {
        Self::running(Ok(Box::new(|_| Ok(Begun::Finished(Output::default())))))
    }

    fn running(run: Result<Run>) -> Box<Self> {
        Box::new(Self {
            run: Mutex::new(Some(run)),
            canceller: Mutex::new(None),
            result: Arc::new(Mutex::new(Err(out_of_turn()))),
        })
    }

    /// Returns whether `done` has been, or will be, called.
    fn begin(&self, done: Option<Done>) -> bool {
        let run = self.run.lock().take().unwrap_or_else(|| Err(out_of_turn()));
        match contain(|| run?(done)) {
            Ok(Begun::Started(canceller)) => {
                *self.canceller.lock() = Some(canceller);
                return true;
            }
            Ok(Begun::Finished(output)) => *self.result.lock() = Ok(output),
            Err(error) => *self.result.lock() = Err(error),
        }
        false
    }

    pub(super) fn wait(&self) {
        self.begin(None);
    }

    pub(super) fn start(&self, waker: SharedPtr<Waker>) {
        let (slot, later) = (Arc::clone(&self.result), waker.clone());
        let done = move |result| {
            *slot.lock() = result;
            later.wake();
        };
        if !self.begin(Some(Box::new(done))) {
            waker.wake();
        }
    }

    pub(super) fn cancel(&self) {
        let canceller = self.canceller.lock().take();
        let _ = contain(|| Ok(canceller.inspect(Canceller::cancel)));
    }

    pub(super) fn reply(&self, failure: &mut Failure) -> Reply {
        match &mut *self.result.lock() {
            Ok(output) => std::mem::take(&mut output.reply),
            Err(error) => {
                *failure = error.clone().into();
                Reply::default()
            }
        }
    }

    pub(super) fn take_claim(&self) -> Box<ClaimHandle> {
        let mut result = self.result.lock();
        let claim = result.as_mut().ok().and_then(|output| output.claim.take());
        Box::new(ClaimHandle(Mutex::new(claim)))
    }

    pub(super) fn next_checkpoint(
        &self,
        checkpoint: &mut CheckpointOut,
        failure: &mut Failure,
    ) -> bool {
        let mut result = self.result.lock();
        let checkpoints = result
            .as_mut()
            .ok()
            .and_then(|output| output.checkpoints.as_mut());
        // Freed first, so that the next one can have its memory.
        *checkpoint = CheckpointOut::default();
        match contain(|| checkpoints.and_then(Iterator::next).transpose()) {
            Ok(next) => next.map(|next| *checkpoint = next.into()).is_some(),
            Err(error) => {
                *failure = error.into();
                false
            }
        }
    }
}
