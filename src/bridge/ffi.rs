//! The functions that C++ calls. None throws: a failure is a `Failure`.

use super::claim::ClaimHandle;
use super::handle::{Handle, open};
use super::operation::Operation;
use super::types::shared;

#[cxx::bridge(namespace = "neograph_pg_bridge")]
mod functions {
    extern "C++" {
        include!("neograph-pg/src/bridge/types.rs.h");

        type BudgetIn<'a> = super::shared::BudgetIn<'a>;
        type CheckpointIn<'a> = super::shared::CheckpointIn<'a>;
        type CheckpointOut = super::shared::CheckpointOut;
        type Failure = super::shared::Failure;
        type Hooks = super::shared::Hooks;
        type Policy = super::shared::Policy;
        type Settings<'a> = super::shared::Settings<'a>;
        type Stream = super::shared::Stream;
        type Waker = super::shared::Waker;
        type WriteIn<'a> = super::shared::WriteIn<'a>;
        type WriteOut = super::shared::WriteOut;
    }

    extern "Rust" {
        type Handle;

        fn open(conninfo: &[u8], settings: &Settings, hooks: SharedPtr<Hooks>) -> Box<Handle>;
        /// Why it did not open, if it did not.
        fn failure(self: &Handle) -> Failure;
        fn close(self: &Handle);
        /// Another handle, which keeps the same store open.
        fn share(self: &Handle) -> Box<Handle>;

        /// `awaited` says that a coroutine saves it, as the engine does at the end of a step.
        fn save(self: &Handle, from: &CheckpointIn, obliged: bool, awaited: bool)
        -> Box<Operation>;
        fn load_latest(self: &Handle, thread_id: &[u8]) -> Box<Operation>;
        fn load_by_id(self: &Handle, id: &[u8]) -> Box<Operation>;
        fn list(self: &Handle, thread_id: &[u8], limit: i64) -> Box<Operation>;
        fn delete_thread(self: &Handle, thread_id: &[u8]) -> Box<Operation>;
        fn put_writes(
            self: &Handle,
            thread_id: &[u8],
            parent_id: &[u8],
            write: &WriteIn,
        ) -> Box<Operation>;
        fn get_writes(self: &Handle, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation>;
        fn clear_writes(self: &Handle, thread_id: &[u8], parent_id: &[u8]) -> Box<Operation>;
        fn requires_managed_budget(self: &Handle, thread_id: &[u8]) -> Box<Operation>;
        /// `publish` has the checkpoint that is saved with the change, if there is one.
        fn change_budget(
            self: &Handle,
            change: &BudgetIn,
            publish: &[CheckpointIn],
            policy: SharedPtr<Policy>,
        ) -> Box<Operation>;
        /// Any other method, with its arguments as a JSON object. The stream is null except in an
        /// export or an import.
        fn request(
            self: &Handle,
            method: &str,
            arguments: &[u8],
            stream: SharedPtr<Stream>,
        ) -> Box<Operation>;
    }

    extern "Rust" {
        type ClaimHandle;

        /// Its `thread_id` and `job` as a JSON object, or `null` if it holds no claim.
        fn describe(self: &ClaimHandle) -> String;
        /// From now on, dropping it ends its job. Until then that gives the job back.
        fn accept(self: &ClaimHandle);
        fn check(self: &ClaimHandle) -> Box<Operation>;
        fn release(self: &ClaimHandle) -> Box<Operation>;
        fn retry(self: &ClaimHandle, after_ms: i64) -> Box<Operation>;
    }

    extern "Rust" {
        type Operation;

        /// Runs the operation and blocks until it ends.
        fn wait(self: &Operation);
        /// Starts it, and wakes `waker` once when it ends, from any thread.
        fn start(self: &Operation, waker: SharedPtr<Waker>);
        fn cancel(self: &Operation);

        // The rest are for an operation that has ended. Taking a claim or a checkpoint can fail,
        // so `failure` is to be asked again after those.
        fn failure(self: &Operation) -> Failure;
        fn take_json(self: &Operation) -> String;
        fn take_writes(self: &Operation) -> Vec<WriteOut>;
        fn take_claim(self: &Operation) -> Box<ClaimHandle>;
        /// Returns false after the last one.
        fn next_checkpoint(self: &Operation, checkpoint: &mut CheckpointOut) -> bool;
    }
}
