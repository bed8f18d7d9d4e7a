// The options and results of PostgresCheckpointStore. Include postgres_checkpoint.h, not this.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace neograph::graph {
inline namespace pg_v1 {

/// The store inherits these names, so write `PostgresCheckpointStore::Options` and so on.
struct __attribute__((visibility("default"))) PostgresCheckpointTypes {
    enum class Storage {
        Compatible,  ///< Also fills the JSONB values that NeoGraph's own store reads.
        Compact,     ///< Stores only what each step changed. NeoGraph's own store cannot read it.
        Encrypted,   ///< Compact, and encrypted. A store that has keys always saves this way.
    };

    /// Which writes wait for the server's disk.
    enum class Durability {
        Everything,
        Checkpoints,  ///< Not pending writes, so a server's crash can repeat a finished node.
    };

    /// The connection that `Options::password` is asked about.
    struct Login {
        std::string host;
        std::uint16_t port = 0;
        std::string user;
    };

    /// What `Options::on_call` is told. It holds no stored value, and its views end with the call.
    struct CallReport {
        std::string_view operation;              ///< The method's name, such as "save".
        std::string_view thread_id;              ///< Empty if the call named none.
        std::chrono::microseconds waiting{0};    ///< For a connection.
        std::chrono::microseconds on_server{0};  ///< With one: locks and the network count.
        std::uint64_t bytes = 0;
        std::string_view outcome;  ///< "ok", "cancelled", or an error's `kind_name`.
    };

    struct Options {
        std::size_t pool_size = 8;
        Storage storage = Storage::Compatible;
        /// The longest that a call may take, from queueing to its retry.
        std::chrono::milliseconds timeout = std::chrono::seconds(30);
        /// The cap on what the store remembers of earlier values, to avoid sending them again.
        std::size_t cache_bytes = std::size_t{64} << 20;
        /// The cap on the payload of writes that are waiting for a connection.
        std::size_t max_queued_bytes = std::size_t{1} << 30;
        Durability durability = Durability::Everything;
        /// Each is 32 random bytes. The first encrypts all that is saved, and any decrypts.
        std::vector<std::string> keys = {};
        /// Lets a store that has keys read rows that are not encrypted, during a change-over.
        bool accept_plain = false;
        /// Supplies each new connection's password, as for a token that expires. It runs on threads
        /// of its own, perhaps several at once. An exception fails that connection. If it hangs it
        /// is left behind, and the next connection calls it afresh.
        std::function<std::string(const Login&)> password = nullptr;
        /// Is told of each call as it ends, on any thread. It must not block or call the store.
        std::function<void(const CallReport&)> on_call = nullptr;
        /// For programs that handle signals on their main thread, as Python does. While that thread
        /// waits for a call it runs this every 50 ms. An exception cancels the call, which throws
        /// it.
        std::function<void()> check_signals = nullptr;
    };

    struct ClaimOptions {
        /// How long the claim outlasts a holder that was killed or frozen.
        std::chrono::milliseconds ttl = std::chrono::seconds(30);
        /// How long to wait for another holder before `Kind::Conflict`.
        std::chrono::milliseconds wait{0};
        /// If set, the claim is refused with `Kind::Conflict` unless this is the id of the latest
        /// checkpoint of the family's root. It ties an approval to the question that was shown.
        std::optional<std::string> at = {};
        /// If set, it is recorded as a job that this claim runs, and that another worker takes over
        /// if the holder dies. The claim then also waits for the family's earlier jobs.
        std::optional<json> job = {};
    };

    struct SubmitOptions {
        /// If set, the job runs only if this is the root's latest checkpoint when it first starts.
        std::optional<std::string> at = {};
        /// A second submit with this key on the family adds nothing, and gives the first job's id.
        std::optional<std::string> key = {};
    };

    struct NextJobOptions {
        std::string prefix = {};  ///< Only jobs of threads whose ids start with this.
        /// How long the claim outlasts a holder that was killed or frozen.
        std::chrono::milliseconds ttl = std::chrono::seconds(30);
        std::chrono::milliseconds wait{0};  ///< How long to wait for a job.
    };

    /// What a job's earlier attempts did to the run.
    enum class Progress {
        None,        ///< Nothing that counts: do the job.
        Unfinished,  ///< They left it under way: resume it, with no answer.
        Done,        ///< They brought it to a pause or its end.
    };

    /// The job that a claim runs.
    struct Job {
        std::string job_id;  ///< The same in each attempt, so it serves as an idempotency key.
        json job;
        std::uint32_t attempt = 0;  ///< Counts from 1.
        Progress progress = Progress::None;
    };

    enum class JobState {
        Queued,
        Running,
        SetAside,  ///< Its workers kept dying. It blocks its family until retried or cancelled.
        Done,
        Stale,  ///< It did not run, because its thread had left the checkpoint `at`.
        Cancelled,
    };

    struct JobQuery {
        std::optional<std::string> thread_id = {};
        std::string prefix = {};
        std::optional<JobState> state = {};
        /// The `thread_id` and `job_id` of the last job of the previous page.
        std::optional<std::pair<std::string, std::string>> after = {};
        std::size_t limit = 100;
    };

    struct JobInfo {
        std::string thread_id;
        std::string job_id;
        json job;  ///< Null once the job has ended.
        JobState state = JobState::Queued;
        std::string at = {};
        std::uint32_t attempts = 0;
        std::int64_t submitted_at = 0;  ///< Unix milliseconds.
    };

    struct PruneOptions {
        std::size_t keep_last = 0;             ///< Must be set to 1 or more.
        std::optional<std::string> thread_id;  ///< Unset means every thread.
        bool dry_run = false;
        std::string prefix = {};  ///< Only threads whose ids start with this, and their subgraphs.
    };

    struct ExpireOptions {
        std::chrono::milliseconds idle{0};  ///< Must be set to a positive duration.
        bool include_interrupted = false;
        bool dry_run = false;
        std::string prefix = {};  ///< Only threads whose ids start with this, and their subgraphs.
    };

    /// Set either `thread_ids` or `prefix`, or only `ns`.
    struct DeleteOptions {
        std::vector<std::string> thread_ids = {};
        std::optional<std::string> prefix = {};  ///< Must not be empty.
        bool dry_run = false;
        /// Also erases the long-term memory under this namespace, which must have a label.
        std::optional<std::vector<std::string>> ns = {};
    };

    /// What a dry run says of one thread.
    struct Fate {
        std::string thread_id;
        std::uint64_t checkpoints = 0;  ///< How many would go.
        /// Why more stay: "family_active", "waiting", "program", "claimed", "job",
        /// "needed_to_resume" or
        /// "".
        std::string spared;
    };

    struct SweepOptions {
        std::string folder;  ///< Of the archive's records, on this machine.
        std::chrono::milliseconds older_than = std::chrono::hours(1);  ///< Newer records stay.
        bool dry_run = false;
    };

    /// What became of an archive's records.
    struct Swept {
        std::uint64_t removed = 0;  ///< In a dry run, those that would be.
        std::uint64_t bytes = 0;    ///< Their size.
        std::uint64_t named = 0;    ///< Those that stay because the database names them.
        std::uint64_t recent = 0;   ///< Those that stay as new, or as opened during the sweep.
    };

    /// What was removed or, in a dry run, would be.
    struct Removed {
        std::uint64_t threads = 0;  ///< Trimmed by `prune`, or deleted.
        std::uint64_t checkpoints = 0;
        std::vector<Fate> fates = {};  ///< Only from a dry run.
        std::uint64_t items = 0;       ///< Of the long-term memory.
    };

    enum class RunState {
        Waiting,     ///< Paused at an interrupt.
        Unfinished,  ///< Under way, or failed.
        Finished,
    };

    enum class Order {
        Id,
        Recent,  ///< The last active first.
    };

    struct ThreadQuery {
        std::string prefix;
        std::optional<std::string> after;  ///< The last `thread_id` of the previous page.
        std::size_t limit = 100;
        bool families = false;  ///< One entry for a thread and its subgraphs, under its id.
        std::optional<RunState> state = {};
        std::optional<std::string> family_of = {};  ///< Only this thread's family, the root first.
        json labels = {};  ///< Unless null, only families that have each of these labels.
        Order order = Order::Id;
        /// With `Order::Recent`, the `last_activity` of the thread `after`.
        std::optional<std::int64_t> after_activity = {};
    };

    struct ThreadInfo {
        std::string thread_id;
        std::uint64_t checkpoints = 0;
        std::uint64_t bytes = 0;
        std::int64_t last_activity = 0;  ///< Unix milliseconds.
        bool interrupted = false;
        RunState state = RunState::Finished;
        std::string waiting_at = {};  ///< The node, if it is waiting.
        std::uint64_t subgraphs = 0;  ///< In a list of families, how many other threads it has.
        bool claimed = false;
        std::string latest = {};       ///< The id of its latest checkpoint, for `ClaimOptions::at`.
        json labels = json::object();  ///< Null if they are encrypted and the store has no keys.
    };

    struct HistoryQuery {
        std::string thread_id;
        std::optional<std::string> before;  ///< The last checkpoint `id` of the previous page.
        json metadata;                      ///< Unless null, the metadata must contain this.
        std::size_t limit = 100;
    };

    /// A checkpoint without its values.
    struct HistoryEntry {
        std::string id;
        std::string parent_id;
        std::string current_node;
        std::vector<std::string> next_nodes;
        CheckpointPhase interrupt_phase = CheckpointPhase::Completed;
        json metadata;
        std::int64_t step = 0;
        std::int64_t timestamp = 0;
        std::vector<std::string> changed_channels;  ///< Compared with the parent.
        bool starts_branch = false;                 ///< The parent has an earlier child.
    };

    /// Each id may be any start of one that is unique in the thread.
    struct DiffQuery {
        std::string thread_id;
        std::optional<std::string> from = {};  ///< Unset means the parent of `to`.
        std::optional<std::string> to = {};    ///< Unset means the latest.
    };

    struct Diff {
        std::string from;  ///< Empty if there is no parent, and the patch starts from `{}`.
        std::string to;
        json patch;  ///< A JSON Patch (RFC 6902) of `channel_values`.
    };

    /// Set either `thread_ids` or `prefix`, or only `ns`.
    struct ExportOptions {
        std::vector<std::string> thread_ids = {};
        std::optional<std::string> prefix = {};  ///< Empty means every thread.
        /// Also exports the long-term memory under this namespace. An empty one means all of it.
        std::optional<std::vector<std::string>> ns = {};
    };

    /// What was exported or imported. A family is a thread with its subgraphs.
    struct Transferred {
        std::uint64_t families = 0;
        std::uint64_t checkpoints = 0;
        std::uint64_t pending_writes = 0;
        std::uint64_t unchanged = 0;  ///< Families that an import found there already.
        std::uint64_t items = 0;      ///< Of the long-term memory.
    };

    /// Counters since construction, and two gauges.
    struct Stats {
        std::uint64_t calls = 0;
        std::uint64_t errors = 0;
        std::uint64_t retries = 0;
        std::uint64_t reconnects = 0;
        std::uint64_t connections_in_use = 0;  ///< A gauge.
        std::uint64_t calls_waiting = 0;       ///< A gauge.
        std::uint64_t wait_micros = 0;         ///< The sum of all waits for a connection.
        std::uint64_t batches = 0;             ///< Write statements.
        std::uint64_t batched_writes = 0;      ///< The writes that those statements carried.
        std::uint64_t largest_batch = 0;
        std::uint64_t bytes_sent = 0;   ///< JSON sent in writes.
        std::uint64_t bytes_saved = 0;  ///< JSON left unsent because the server had it.
    };
};

}  // namespace pg_v1
}  // namespace neograph::graph
