//! A [`Call`] of any result type, as C++ holds it.

use std::sync::{Arc, Weak};

use cxx::SharedPtr;

use super::types::shared::{CheckpointOut, Failure, Waker, WriteOut};
use crate::error::contain;
use crate::sync::Mutex;
use crate::{Call, Canceller, Checkpoint, Claim, Error, ErrorKind, PendingWrite, Result, Store};

/// What a call gave, until C++ takes it.
pub(super) enum Reply {
    Nothing,
    Json(String),
    /// Unpacked one at a time, so that a long list is never in memory twice.
    Checkpoints(Box<dyn Iterator<Item = Result<Checkpoint>> + Send>),
    Writes(Vec<PendingWrite>),
    Claim(Won),
}

/// A claim that its caller has not taken yet, and never will if it was cancelled just then. There
/// is none if `next_job` found no job.
pub(super) struct Won {
    pub(super) claim: Option<Claim>,
    pub(super) store: Weak<Store>,
}

impl Drop for Won {
    /// Gives it back without waiting, since this may be an event loop's thread, or the pool's.
    fn drop(&mut self) {
        let _ = contain(|| Ok(self.claim.take().map(|claim| claim.give_back().start(drop))));
    }
}

impl Reply {
    pub(super) fn json(value: impl serde::Serialize) -> Self {
        Self::Json(serde_json::to_string(&value).expect("the store's results serialize"))
    }

    pub(super) fn nothing((): ()) -> Self {
        Self::Nothing
    }

    pub(super) fn checkpoint(found: Option<Checkpoint>) -> Self {
        Self::Checkpoints(Box::new(found.into_iter().map(Ok)))
    }
}

/// Runs a call to its end if the waker is null, and otherwise starts it in the background.
type Launch = Box<dyn FnOnce(SharedPtr<Waker>) -> Option<Canceller> + Send>;

pub(super) struct Operation {
    /// Empty once it has been used, or if the result was known from the start.
    launch: Mutex<Option<Launch>>,
    canceller: Mutex<Option<Canceller>>,
    result: Arc<Mutex<Result<Reply>>>,
}

impl Operation {
    /// An operation that has nothing left to do.
    pub(super) fn ended(result: Result<Reply>) -> Box<Self> {
        Box::new(Self {
            launch: Mutex::default(),
            canceller: Mutex::default(),
            result: Arc::new(Mutex::new(result)),
        })
    }

    /// An operation that runs the call which `make` gives, and has `reply` convert its value.
    pub(super) fn new<T: Send + 'static>(
        make: impl FnOnce() -> Result<Call<T>>,
        reply: impl FnOnce(T) -> Reply + Send + 'static,
    ) -> Box<Self> {
        let call = match contain(make) {
            Ok(call) => call,
            Err(error) => return Self::ended(Err(error)),
        };
        let too_soon = Error::new(ErrorKind::Internal, "an operation was read before its end");
        let operation = Self::ended(Err(too_soon));
        let result = Arc::clone(&operation.result);
        let keep = move |value: Result<T>| *result.lock() = contain(|| value.map(reply));
        *operation.launch.lock() = Some(Box::new(|waker| {
            if waker.is_null() {
                keep(call.wait());
                return None;
            }
            Some(call.start(move |value| {
                keep(value);
                waker.wake();
            }))
        }));
        operation
    }

    pub(super) fn wait(&self) {
        self.start(SharedPtr::null());
    }

    pub(super) fn start(&self, waker: SharedPtr<Waker>) {
        let launch = self.launch.lock().take();
        match contain(|| Ok(launch.and_then(|launch| launch(waker.clone())))) {
            Ok(Some(canceller)) => return *self.canceller.lock() = Some(canceller),
            Ok(None) => {}
            Err(panic) => self.fail(panic),
        }
        if !waker.is_null() {
            waker.wake();
        }
    }

    pub(super) fn cancel(&self) {
        let canceller = self.canceller.lock().take();
        let _ = contain(|| Ok(canceller.inspect(Canceller::cancel)));
    }

    pub(super) fn failure(&self) -> Failure {
        self.result.lock().as_ref().err().into()
    }

    pub(super) fn fail(&self, error: Error) {
        *self.result.lock() = Err(error);
    }

    pub(super) fn take_reply(&self) -> Reply {
        match &mut *self.result.lock() {
            Ok(reply) => std::mem::replace(reply, Reply::Nothing),
            Err(_) => Reply::Nothing,
        }
    }

    pub(super) fn take_json(&self) -> String {
        match self.take_reply() {
            Reply::Json(text) => text,
            _ => "null".to_owned(),
        }
    }

    pub(super) fn take_writes(&self) -> Vec<WriteOut> {
        match self.take_reply() {
            Reply::Writes(writes) => writes.into_iter().map(Into::into).collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn next_checkpoint(&self, checkpoint: &mut CheckpointOut) -> bool {
        let mut result = self.result.lock();
        let Ok(Reply::Checkpoints(checkpoints)) = &mut *result else {
            return false;
        };
        // Freed first, so that the next one can have its memory.
        *checkpoint = CheckpointOut::default();
        match contain(|| checkpoints.next().transpose()) {
            Ok(next) => next.map(|next| *checkpoint = next.into()).is_some(),
            Err(error) => {
                *result = Err(error);
                false
            }
        }
    }
}
