//! The records that cross the bridge, and the C++ classes that Rust calls. Text goes down as bytes,
//! because a `std::string` need not be UTF-8.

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

    struct ReportOut<'a> {
        operation: &'a str,
        thread_id: &'a str,
        waiting_micros: u64,
        on_server_micros: u64,
        bytes: u64,
        outcome: Kind,
    }

    /// Bytes in a list, since a `Vec` cannot hold slices.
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

    unsafe extern "C++" {
        include!("callbacks.h");

        type Waker;
        type Policy;
        type Hooks;
        type Stream;

        fn wake(self: &Waker);
        fn decide(self: &Policy, journal: &JournalOut, decision: &mut Decision) -> bool;
        fn password(self: &Hooks, host: &str, port: u16, user: &str, out: &mut Vec<u8>) -> bool;
        fn observe(self: &Hooks, report: &ReportOut);
        fn read(self: &Stream, into: &mut [u8]) -> isize;
        fn write(self: &Stream, lines: &[u8]) -> bool;
    }

    // `ffi.rs` passes these, and cxx makes the code for one only beside its element's definition.
    impl Vec<WriteOut> {}
    impl SharedPtr<Hooks> {}
    impl SharedPtr<Policy> {}
    impl SharedPtr<Stream> {}
    impl SharedPtr<Waker> {}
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
