//! The types and functions that C++ sees. Text goes down as bytes, because a `std::string` need
//! not be UTF-8, and nothing here throws: a failure is a `Failure`.

use super::{ClaimHandle, Handle, Operation, open};

#[cxx::bridge(namespace = "neograph_pg_bridge")]
pub(super) mod shared {
    /// `PostgresCheckpointError::Kind`, and the outcomes that are not of that class.
    enum Kind {
        None,
        Cancelled,
        InvalidInput,
        Config,
        Connection,
        Timeout,
        OutcomeUnknown,
        Closed,
        Overloaded,
        Schema,
        Corrupt,
        Database,
        Internal,
        Conflict,
        Key,
    }

    struct Failure {
        kind: Kind,
        message: String,
        sqlstate: String,
    }

    enum Layout {
        Compatible,
        Compact,
        Encrypted,
    }

    struct Settings<'a> {
        pool_size: usize,
        storage: Layout,
        only_checkpoints_durable: bool,
        keys: Vec<Name<'a>>,
        accept_plain: bool,
        timeout_ms: i64,
        cache_bytes: usize,
        max_queued_bytes: usize,
        /// Which of the `Hooks` the application has set.
        has_password: bool,
        has_observer: bool,
    }

    struct LoginOut {
        host: String,
        port: u16,
        user: String,
    }

    /// A password, or the reason why there is none.
    struct PasswordIn {
        failed: bool,
        text: Vec<u8>,
    }

    struct ReportOut<'a> {
        operation: &'a str,
        thread_id: &'a str,
        waiting_micros: u64,
        on_server_micros: u64,
        bytes: u64,
        outcome: Kind,
    }

    struct Name<'a> {
        text: &'a [u8],
    }

    struct BarrierIn<'a> {
        node: &'a [u8],
        arrived: Vec<Name<'a>>,
    }

    struct CheckpointIn<'a> {
        id: &'a [u8],
        thread_id: &'a [u8],
        parent_id: &'a [u8],
        channel_values: &'a [u8],
        channel_versions: &'a [u8],
        current_node: &'a [u8],
        next_nodes: Vec<Name<'a>>,
        phase: &'a [u8],
        barriers: Vec<BarrierIn<'a>>,
        metadata: &'a [u8],
        step: i64,
        timestamp: i64,
        schema_version: u32,
    }

    struct WriteIn<'a> {
        task_id: &'a [u8],
        task_path: &'a [u8],
        node_name: &'a [u8],
        writes: &'a [u8],
        command: &'a [u8],
        sends: &'a [u8],
        step: i64,
        timestamp: i64,
    }

    /// An `Option`, which cannot cross.
    struct MaybeText<'a> {
        is_set: bool,
        text: &'a [u8],
    }

    struct BarrierOut {
        node: String,
        arrived: Vec<String>,
    }

    #[derive(Default)]
    struct CheckpointOut {
        id: String,
        thread_id: String,
        parent_id: String,
        channel_values: String,
        channel_versions: String,
        current_node: String,
        next_nodes: Vec<String>,
        phase: String,
        barriers: Vec<BarrierOut>,
        metadata: String,
        step: i64,
        timestamp: i64,
        schema_version: u32,
    }

    struct WriteOut {
        task_id: String,
        task_path: String,
        node_name: String,
        writes: String,
        command: String,
        sends: String,
        step: i64,
        timestamp: i64,
    }

    struct ThreadOut {
        thread_id: String,
        checkpoints: u64,
        bytes: u64,
        last_activity: i64,
        interrupted: bool,
        state: State,
        waiting_at: String,
        subgraphs: u64,
        claimed: bool,
    }

    /// `RunState`, and in a query the lack of one.
    enum State {
        Waiting,
        Unfinished,
        Finished,
        Any,
    }

    struct ThreadsIn<'a> {
        prefix: &'a [u8],
        after: MaybeText<'a>,
        limit: usize,
        families: bool,
        state: State,
        family_of: MaybeText<'a>,
    }

    /// Some threads by their ids, or by the start of those.
    struct SelectionIn<'a> {
        thread_ids: Vec<Name<'a>>,
        prefix: MaybeText<'a>,
    }

    struct FateOut {
        thread_id: String,
        checkpoints: u64,
        spared: String,
    }

    #[derive(Default)]
    struct DiffOut {
        from: String,
        to: String,
        patch: String,
    }

    #[derive(Default)]
    struct TransferOut {
        families: u64,
        checkpoints: u64,
        pending_writes: u64,
        unchanged: u64,
    }

    struct HistoryOut {
        id: String,
        parent_id: String,
        current_node: String,
        next_nodes: Vec<String>,
        phase: String,
        metadata: String,
        step: i64,
        timestamp: i64,
        changed_channels: Vec<String>,
        starts_branch: bool,
    }

    /// `BudgetChange`, less its checkpoint. An empty id names nothing.
    struct BudgetIn<'a> {
        thread_id: &'a [u8],
        generation: &'a [u8],
        effect_id: &'a [u8],
        source_id: &'a [u8],
    }

    struct JournalOut {
        head: String,
        effect: String,
        obliged: bool,
        has_source: bool,
        source: CheckpointOut,
    }

    #[derive(Default)]
    struct Decision {
        head: String,
        effect: String,
    }

    /// What an operation gave. It fills only its own field; checkpoints come one at a time.
    #[derive(Default)]
    struct Reply {
        writes: Vec<WriteOut>,
        threads: Vec<ThreadOut>,
        history: Vec<HistoryOut>,
        fates: Vec<FateOut>,
        diff: DiffOut,
        transfer: TransferOut,
        removed_threads: u64,
        count: u64,
    }

    struct Counters {
        calls: u64,
        errors: u64,
        retries: u64,
        reconnects: u64,
        connections_in_use: u64,
        calls_waiting: u64,
        wait_micros: u64,
        batches: u64,
        batched_writes: u64,
        largest_batch: u64,
        bytes_sent: u64,
        bytes_saved: u64,
    }

    unsafe extern "C++" {
        include!("callbacks.h");

        type Waker;
        type Policy;
        type Hooks;
        type Stream;

        fn wake(self: &Waker);
        fn decide(self: &Policy, journal: &JournalOut, decision: &mut Decision) -> bool;
        fn password(self: &Hooks, login: &LoginOut) -> PasswordIn;
        fn observe(self: &Hooks, report: &ReportOut);
        fn read(self: &Stream, into: &mut [u8]) -> isize;
        fn write(self: &Stream, lines: &[u8]) -> bool;
    }

    extern "Rust" {
        type Handle;

        fn open(
            conninfo: &[u8],
            settings: &Settings,
            hooks: SharedPtr<Hooks>,
            failure: &mut Failure,
        ) -> Box<Handle>;
        fn close(self: &Handle);
        fn counters(self: &Handle) -> Counters;

        fn save(self: &Handle, checkpoint: &CheckpointIn, obliged: bool) -> Box<Operation>;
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
        fn change_budget(
            self: &Handle,
            change: &BudgetIn,
            policy: SharedPtr<Policy>,
        ) -> Box<Operation>;
        fn publish_budget(
            self: &Handle,
            change: &BudgetIn,
            checkpoint: &CheckpointIn,
            policy: SharedPtr<Policy>,
        ) -> Box<Operation>;
        fn claim(self: &Handle, thread_id: &[u8], ttl_ms: i64, wait_ms: i64) -> Box<Operation>;
        fn blob_count(self: &Handle) -> Box<Operation>;
        fn drop_schema(self: &Handle) -> Box<Operation>;
        fn prune(
            self: &Handle,
            keep_last: usize,
            thread_id: &MaybeText,
            prefix: &[u8],
            dry_run: bool,
        ) -> Box<Operation>;
        fn expire(
            self: &Handle,
            idle_ms: i64,
            include_interrupted: bool,
            prefix: &[u8],
            dry_run: bool,
        ) -> Box<Operation>;
        fn delete_threads(self: &Handle, threads: &SelectionIn, dry_run: bool) -> Box<Operation>;
        fn threads(self: &Handle, query: &ThreadsIn) -> Box<Operation>;
        fn diff(
            self: &Handle,
            thread_id: &[u8],
            from: &MaybeText,
            to: &MaybeText,
        ) -> Box<Operation>;
        fn export_threads(
            self: &Handle,
            threads: &SelectionIn,
            sink: SharedPtr<Stream>,
        ) -> Box<Operation>;
        fn import_threads(self: &Handle, source: SharedPtr<Stream>) -> Box<Operation>;
        fn history(
            self: &Handle,
            thread_id: &[u8],
            before: &MaybeText,
            metadata: &MaybeText,
            limit: usize,
        ) -> Box<Operation>;
    }

    extern "Rust" {
        type ClaimHandle;

        fn thread_id(self: &ClaimHandle) -> String;
        fn check(self: &ClaimHandle) -> Box<Operation>;
        fn release(self: &ClaimHandle) -> Box<Operation>;
    }

    extern "Rust" {
        type Operation;

        /// Runs the operation and blocks until it ends.
        fn wait(self: &Operation);
        /// Starts it, and wakes `waker` once when it ends, from any thread.
        fn start(self: &Operation, waker: SharedPtr<Waker>);
        fn cancel(self: &Operation);
        /// The outcome, once it has ended.
        fn reply(self: &Operation, failure: &mut Failure) -> Reply;
        /// After `reply`: the claim that it won.
        fn take_claim(self: &Operation) -> Box<ClaimHandle>;
        /// After `reply`: the next checkpoint, or false at the end or on a failure.
        fn next_checkpoint(
            self: &Operation,
            checkpoint: &mut CheckpointOut,
            failure: &mut Failure,
        ) -> bool;
    }
}

/// Lets Rust's threads share the classes of `callbacks.h`.
macro_rules! thread_safe {
    ($($class:ident),*) => {$(
        // SAFETY: each locks what it changes, and `shared_ptr` counts atomically.
        unsafe impl Send for shared::$class {}
        // SAFETY: as above.
        unsafe impl Sync for shared::$class {}
    )*};
}
thread_safe!(Hooks, Policy, Stream, Waker);
