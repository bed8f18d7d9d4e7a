//! A call that runs while the test goes on.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use neograph_pg::{Call, Canceller, Result};

pub struct Started<T> {
    answer: Receiver<Result<T>>,
    pub canceller: Canceller,
}

pub fn start<T: Send + 'static>(call: Call<T>) -> Started<T> {
    let (sender, answer) = mpsc::channel();
    let canceller = call.start(move |result| drop(sender.send(result)));
    Started { answer, canceller }
}

impl<T> Started<T> {
    /// Waits for the answer, and fails the test after a minute.
    pub fn result(self) -> Result<T> {
        let answer = self.answer.recv_timeout(Duration::from_secs(60));
        answer.expect("the call is answered")
    }

    pub fn try_result(&self) -> Option<Result<T>> {
        self.answer.try_recv().ok()
    }

    pub fn cancel(self) -> Result<T> {
        self.canceller.cancel();
        self.result()
    }

    #[track_caller]
    pub fn assert_unanswered(&self) {
        let answer = self.answer.try_recv().map(|result| result.map(drop));
        assert!(matches!(answer, Err(TryRecvError::Empty)), "{answer:?}");
    }
}
