// PostgreSQL checkpoints for NeoGraph. The reference is docs/api.md.
#pragma once

#include <neograph/graph/checkpoint.h>
#include <neograph/graph/postgres_checkpoint_types.h>
#include <neograph/graph/postgres_memory.h>

#include <asio/awaitable.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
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

/// A `CheckpointStore` on PostgreSQL. Every method is safe to call from any thread. Its options
/// and results, such as `PostgresCheckpointStore::Options`, are in postgres_checkpoint_types.h.
class __attribute__((visibility("default"))) PostgresCheckpointStore
    : public CheckpointStore,
      public PostgresCheckpointTypes {
public:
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

        /// Its job, if it came from `next_job` or was given one.
        const std::optional<Job>& job() const;

        /// Ends its job, and lets the next worker have the thread. Releasing again does nothing.
        void release();
        asio::awaitable<void> release_async();

        /// Releases it but keeps its job, which a worker takes again after so long.
        void retry(std::chrono::milliseconds after = {});
        asio::awaitable<void> retry_async(std::chrono::milliseconds after = {});

    private:
        friend PostgresCheckpointStore;
        struct Impl;
        const Impl& held() const;
        std::unique_ptr<Impl> impl_;
    };

    /// Opens every connection, and creates or upgrades the schema if that is needed.
    explicit PostgresCheckpointStore(const std::string& conninfo, std::size_t pool_size = 8);
    PostgresCheckpointStore(const std::string& conninfo, const Options& options);

    /// Does what `close` does: at once, or when its last `Claim` or memory is destroyed.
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

    /// Records what is to be done to a thread, for `next_job`, and returns the job's id.
    std::string submit(const std::string& thread_id, const json& job,
                       const SubmitOptions& options = {});
    asio::awaitable<std::string> submit_async(const std::string& thread_id, const json& job,
                                              const SubmitOptions& options = {});

    /// Claims the family of the oldest job that can run. The claim's end ends the job, unless none
    /// of its methods was ever called, as when a timeout discards it: then the job is given back.
    std::optional<Claim> next_job(const NextJobOptions& options = {});
    asio::awaitable<std::optional<Claim>> next_job_async(const NextJobOptions& options = {});

    /// One page of jobs, by thread and then in their order. Ended ones are listed for a week.
    std::vector<JobInfo> jobs(const JobQuery& query = {});
    asio::awaitable<std::vector<JobInfo>> jobs_async(const JobQuery& query = {});
    std::optional<JobInfo> job(const std::string& thread_id, const std::string& job_id);
    asio::awaitable<std::optional<JobInfo>> job_async(const std::string& thread_id,
                                                      const std::string& job_id);

    /// Queues a job that was set aside, or ends the delay of its retry. False if it is neither.
    bool retry_job(const std::string& thread_id, const std::string& job_id);
    asio::awaitable<bool> retry_job_async(const std::string& thread_id, const std::string& job_id);

    /// Ends a job, and says whether it was open. A worker that is running it loses its claim.
    bool cancel_job(const std::string& thread_id, const std::string& job_id);
    asio::awaitable<bool> cancel_job_async(const std::string& thread_id, const std::string& job_id);

    /// Replaces a family's labels with this small object. An empty one removes them.
    void set_labels(const std::string& thread_id, const json& labels);
    asio::awaitable<void> set_labels_async(const std::string& thread_id, const json& labels);

    /// A thread's family, as `threads` lists it.
    std::optional<ThreadInfo> thread(const std::string& thread_id);
    asio::awaitable<std::optional<ThreadInfo>> thread_async(const std::string& thread_id);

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

    /// One page of threads.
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

    /// The long-term memory in the same database, for `GraphEngine::set_store`.
    std::shared_ptr<PostgresMemory> memory() const;

    Stats stats() const;
    std::size_t reconnect_count() const;
    std::size_t pool_size() const;

    /// The number of value rows, over all threads.
    std::size_t blob_count();

    /// Erases every thread and the memory, by emptying the tables.
    void drop_schema();

    /// Releases the claims, fails unfinished and later calls with `Kind::Closed`, and ends every
    /// connection and thread.
    void close();

protected:
    friend PostgresMemory;

    /// Not private, because the Python module's subclass reaches the Rust store through it.
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace pg_v1
}  // namespace neograph::graph
