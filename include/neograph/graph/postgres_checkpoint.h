// PostgreSQL checkpoints for NeoGraph. The reference is docs/api.md.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <asio/awaitable.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Defined by this header and not by NeoGraph's own of the same name.
#define NEOGRAPH_PG 1

namespace neograph::graph {

// The namespace gives the class other symbols than NeoGraph's libpq store has, so compiling
// against one and linking the other fails at build time.
inline namespace pg_v1 {

/// Every failure of the store, except a cancelled coroutine (`asio::system_error` with
/// `operation_aborted`) and unusable options (`std::invalid_argument`).
class __attribute__((visibility("default"))) PostgresCheckpointError : public std::runtime_error {
public:
    enum class Kind {
        InvalidInput,    ///< An argument is malformed or past a limit. Nothing was stored.
        Config,          ///< The connection string, or a file that it names, cannot be used.
        Connection,      ///< No server could be reached, or it refused the login.
        Timeout,         ///< The deadline passed. Nothing was stored.
        OutcomeUnknown,  ///< A write was sent and never answered: stored whole or not at all.
        Closed,          ///< The store was closed. A write already sent may have been stored.
        Overloaded,      ///< `Options::max_queued_bytes` are waiting. Nothing was stored.
        Schema,          ///< The database is unprepared, too new, or not in UTF-8.
        Corrupt,         ///< Stored data is missing or does not match its digest.
        Database,        ///< The server refused the statement. Nothing was stored.
        Internal,        ///< A bug in this library.
        Conflict,        ///< A claim on the thread forbids it. Nothing was stored.
        Key,             ///< A row needs a key that was not given, or is plain and should not be.
    };

    PostgresCheckpointError(Kind kind, const std::string& message, std::string sqlstate = {})
        : std::runtime_error(message), kind_(kind), sqlstate_(std::move(sqlstate)) {}

    Kind kind() const noexcept { return kind_; }

    /// The kind in lower case, such as "outcome_unknown".
    const char* kind_name() const noexcept;

    /// The server's five-character code, or empty if the server did not report the failure.
    const std::string& sqlstate() const noexcept { return sqlstate_; }

private:
    Kind kind_;
    std::string sqlstate_;
};

/// A `CheckpointStore` on PostgreSQL. Every method is safe to call from any thread.
class __attribute__((visibility("default"))) PostgresCheckpointStore : public CheckpointStore {
public:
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
    };

    /// The right to write a thread and its subgraphs. It is renewed in the background, and keeps
    /// its store open even if the store is destroyed first.
    class [[nodiscard]] Claim {
    public:
        /// An empty claim, which like one that was moved from can only be assigned to.
        Claim() noexcept;
        Claim(Claim&&) noexcept;
        Claim& operator=(Claim&&) noexcept;
        /// Releases it, and blocks until the server has heard. A coroutine can `release_async`
        /// first.
        ~Claim();

        /// The root of the family of threads that it covers.
        const std::string& thread_id() const;

        /// Asks the server, and throws `Kind::Conflict` if the claim was lost. Call it just before
        /// a side effect. Writes to the store check for themselves.
        void check() const;
        asio::awaitable<void> check_async() const;

        /// Lets the next worker have the thread. Releasing again does nothing.
        void release();
        asio::awaitable<void> release_async();

    private:
        friend PostgresCheckpointStore;
        struct Impl;
        const Impl& held() const;
        std::unique_ptr<Impl> impl_;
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

    /// Set either `thread_ids` or `prefix`.
    struct DeleteOptions {
        std::vector<std::string> thread_ids = {};
        std::optional<std::string> prefix = {};  ///< Must not be empty.
        bool dry_run = false;
    };

    /// What a dry run says of one thread.
    struct Fate {
        std::string thread_id;
        std::uint64_t checkpoints = 0;  ///< How many would go.
        /// Why more stay: "family_active", "waiting", "program", "claimed", "needed_to_resume" or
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
    };

    enum class RunState {
        Waiting,     ///< Paused at an interrupt.
        Unfinished,  ///< Under way, or failed.
        Finished,
    };

    struct ThreadQuery {
        std::string prefix;
        std::optional<std::string> after;  ///< The last `thread_id` of the previous page.
        std::size_t limit = 100;
        bool families = false;  ///< One entry for a thread and its subgraphs, under its id.
        std::optional<RunState> state = {};
        std::optional<std::string> family_of = {};  ///< Only this thread's family, the root first.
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
        std::string latest = {};  ///< The id of its latest checkpoint, for `ClaimOptions::at`.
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

    /// Set either `thread_ids` or `prefix`.
    struct ExportOptions {
        std::vector<std::string> thread_ids = {};
        std::optional<std::string> prefix = {};  ///< Empty means every thread.
    };

    /// What was exported or imported. A family is a thread with its subgraphs.
    struct Transferred {
        std::uint64_t families = 0;
        std::uint64_t checkpoints = 0;
        std::uint64_t pending_writes = 0;
        std::uint64_t unchanged = 0;  ///< Families that an import found there already.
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

    /// Opens every connection, and creates or upgrades the schema if that is needed.
    explicit PostgresCheckpointStore(const std::string& conninfo, std::size_t pool_size = 8);
    PostgresCheckpointStore(const std::string& conninfo, const Options& options);

    /// Does what `close` does: at once, or when the last of its `Claim`s is destroyed.
    ~PostgresCheckpointStore() override;

    PostgresCheckpointStore(const PostgresCheckpointStore&) = delete;
    PostgresCheckpointStore& operator=(const PostgresCheckpointStore&) = delete;

    void save(const Checkpoint& cp) override;
    std::optional<Checkpoint> load_latest(const std::string& thread_id) override;
    std::optional<Checkpoint> load_by_id(const std::string& id) override;
    std::vector<Checkpoint> list(const std::string& thread_id, int limit = 100) override;
    void delete_thread(const std::string& thread_id) override;
    void put_writes(const std::string& thread_id, const std::string& parent_checkpoint_id,
                    const PendingWrite& write) override;
    std::vector<PendingWrite> get_writes(const std::string& thread_id,
                                         const std::string& parent_checkpoint_id) override;
    void clear_writes(const std::string& thread_id,
                      const std::string& parent_checkpoint_id) override;

    asio::awaitable<void> save_async(const Checkpoint& cp) override;
    asio::awaitable<std::optional<Checkpoint>> load_latest_async(
        const std::string& thread_id) override;
    asio::awaitable<std::optional<Checkpoint>> load_by_id_async(const std::string& id) override;
    asio::awaitable<std::vector<Checkpoint>> list_async(const std::string& thread_id,
                                                        int limit = 100) override;
    asio::awaitable<void> delete_thread_async(const std::string& thread_id) override;
    asio::awaitable<void> put_writes_async(const std::string& thread_id,
                                           const std::string& parent_checkpoint_id,
                                           const PendingWrite& write) override;
    asio::awaitable<std::vector<PendingWrite>> get_writes_async(
        const std::string& thread_id, const std::string& parent_checkpoint_id) override;
    asio::awaitable<void> clear_writes_async(const std::string& thread_id,
                                             const std::string& parent_checkpoint_id) override;

#ifdef NEOGRAPH_PG_MANAGED_BUDGETS
    // NeoGraph 0.13 and later call these for runs that have a `model_token_budget`.
    using Lease = std::shared_ptr<OwnedManagedBudgetLease>;

    bool requires_managed_budget(const std::string& thread_id) override;
    Lease acquire_managed_budget_lease(const ManagedBudgetLeaseScope& scope,
                                       const std::string& checkpoint_id,
                                       const std::string& commitment) override;
    ManagedBudgetEffectReceipt begin_managed_budget_effect(
        const Lease& lease, const std::string& effect_id, std::uint64_t amount,
        const std::string& request_digest) override;
    void settle_managed_budget_effect(
        const Lease& lease, const ManagedBudgetEffectReceipt& effect, sp::runtime::Result outcome,
        const UsageAccumulator::AuthoritySnapshot& authority) override;
    void publish_managed_budget_checkpoint(const Lease& lease, const Checkpoint& cp) override;
    void release_managed_budget_lease(const Lease& lease) override;

    asio::awaitable<bool> requires_managed_budget_async(std::string thread_id) override;
    asio::awaitable<Lease> acquire_managed_budget_lease_async(ManagedBudgetLeaseScope scope,
                                                              std::string checkpoint_id,
                                                              std::string commitment) override;
    asio::awaitable<ManagedBudgetEffectReceipt> begin_managed_budget_effect_async(
        Lease lease, std::string effect_id, std::uint64_t amount,
        std::string request_digest) override;
    asio::awaitable<void> publish_managed_budget_checkpoint_async(Lease lease,
                                                                  Checkpoint cp) override;
    asio::awaitable<void> release_managed_budget_lease_async(Lease lease) override;
#endif

    /// Makes the caller the thread's only holder, or throws `Kind::Conflict`. While it holds the
    /// claim, writes from other stores throw that, and so do this store's once the claim is lost.
    Claim claim(const std::string& thread_id);
    Claim claim(const std::string& thread_id, const ClaimOptions& options);
    asio::awaitable<Claim> claim_async(const std::string& thread_id);
    asio::awaitable<Claim> claim_async(const std::string& thread_id, const ClaimOptions& options);

    /// Keeps the last checkpoints of one thread or of all, and what they need in order to resume.
    Removed prune(const PruneOptions& options);
    asio::awaitable<Removed> prune_async(const PruneOptions& options);

    /// Deletes the threads that have been idle for too long, each with its subgraphs.
    Removed expire(const ExpireOptions& options);
    asio::awaitable<Removed> expire_async(const ExpireOptions& options);

    /// Erases threads with their subgraphs, whether or not they are claimed.
    Removed delete_threads(const DeleteOptions& options);
    asio::awaitable<Removed> delete_threads_async(const DeleteOptions& options);

    /// Removes the records of a `NativeArchive` that nothing in the database names. The archive
    /// must serve this database alone. It first waits one `timeout` for writes under way, and
    /// removes nothing if a row cannot be read, a file is unknown, or no record is named.
    Swept sweep_archive(const SweepOptions& options);
    asio::awaitable<Swept> sweep_archive_async(const SweepOptions& options);

    /// One page of threads, ordered by id.
    std::vector<ThreadInfo> threads(const ThreadQuery& query);
    asio::awaitable<std::vector<ThreadInfo>> threads_async(const ThreadQuery& query);

    /// One page of a thread's checkpoints, last saved first.
    std::vector<HistoryEntry> history(const HistoryQuery& query);
    asio::awaitable<std::vector<HistoryEntry>> history_async(const HistoryQuery& query);

    /// What changed in a thread's state between two checkpoints.
    Diff diff(const DiffQuery& query);
    asio::awaitable<Diff> diff_async(const DiffQuery& query);

    /// Writes whole families as JSON Lines, decrypted and from one snapshot.
    ///
    /// Another thread uses the stream. If that blocks, `close` or a cancellation still frees the
    /// connection at once. The stream is only borrowed, so the call itself ends, or its coroutine
    /// is destroyed, only once that read or write has returned.
    Transferred export_threads(const ExportOptions& options, std::ostream& out);
    asio::awaitable<Transferred> export_threads_async(const ExportOptions& options,
                                                      std::ostream& out);

    /// Stores an export, each family whole or not at all. It overwrites nothing: it passes over a
    /// thread that differs, and then throws `Kind::Conflict`. The stream is used as above.
    Transferred import_threads(std::istream& in);
    asio::awaitable<Transferred> import_threads_async(std::istream& in);

    Stats stats() const;
    std::size_t reconnect_count() const;
    std::size_t pool_size() const;

    /// The number of value rows, over all threads.
    std::size_t blob_count();

    /// Erases every thread, by emptying the tables.
    void drop_schema();

    /// Releases the claims, fails unfinished and later calls with `Kind::Closed`, and ends every
    /// connection and thread.
    void close();

protected:
    /// Not private, because the Python module's subclass reaches the Rust store through it.
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace pg_v1
}  // namespace neograph::graph
