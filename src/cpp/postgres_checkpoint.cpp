// The public class. Each method names an operation and how to read its reply; `wait` and `await`
// do the rest.
#include <neograph/graph/postgres_checkpoint.h>

#include "completion.h"
#include "convert.h"

namespace neograph::graph {
inline namespace pg_v1 {

namespace bridge = neograph_pg_bridge;
using bridge::bytes;
using Store = PostgresCheckpointStore;

namespace {

using Operation = rust::Box<bridge::Operation>;

template <typename T>
using Reader = T (*)(const bridge::Operation&);

template <typename T>
T wait(Operation operation, Reader<T> read) {
    operation->wait();
    return read(*operation);
}

template <typename T>
asio::awaitable<T> finish(bridge::SharedOperation operation, std::exception_ptr refusal,
                          Reader<T> read) {
    if (refusal) std::rethrow_exception(refusal);
    co_await bridge::completion(operation);
    co_return read(**operation);
}

/// The arguments are converted at once, so the coroutine depends neither on them nor on the store.
/// Nothing is sent, and nothing is thrown, until it is awaited.
template <typename T, typename Make>
asio::awaitable<T> await(Make make, Reader<T> read) {
    try {
        return finish(std::make_shared<const Operation>(make()), nullptr, read);
    } catch (const PostgresCheckpointError&) {
        return finish(nullptr, std::current_exception(), read);
    }
}

template <typename T>
asio::awaitable<T> await(Operation operation, Reader<T> read) {
    return finish(std::make_shared<const Operation>(std::move(operation)), nullptr, read);
}

rust::Box<bridge::Handle> open(const std::string& conninfo, const Store::Options& options) {
    const bridge::Settings settings{
        .pool_size = options.pool_size,
        .compact = options.storage == Store::Storage::Compact,
        .timeout_ms = options.timeout.count(),
        .cache_bytes = options.cache_bytes,
        .max_queued_bytes = options.max_queued_bytes,
    };
    bridge::Failure failure{};
    auto handle = bridge::open(bytes(conninfo), settings, failure);
    if (failure.kind == bridge::Kind::InvalidInput) {
        throw std::invalid_argument(std::string(failure.message));
    }
    bridge::check(failure);
    return handle;
}

}  // namespace

struct Store::Impl {
    rust::Box<bridge::Handle> handle;
    std::size_t pool_size;

    Operation prune(const PruneOptions& options) const {
        return handle->prune(options.keep_last, bridge::maybe(options.thread_id), options.dry_run);
    }

    Operation expire(const ExpireOptions& options) const {
        return handle->expire(options.idle.count(), options.include_interrupted, options.dry_run);
    }

    Operation threads(const ThreadQuery& query) const {
        return handle->threads(bytes(query.prefix), bridge::maybe(query.after), query.limit);
    }
};

Store::PostgresCheckpointStore(const std::string& conninfo, std::size_t pool_size)
    : PostgresCheckpointStore(conninfo, Options{.pool_size = pool_size}) {}

Store::PostgresCheckpointStore(const std::string& conninfo, const Options& options)
    : impl_(new Impl{open(conninfo, options), options.pool_size}) {}

Store::~PostgresCheckpointStore() { impl_->handle->close(); }

void Store::save(const Checkpoint& cp) {
    wait(bridge::save(*impl_->handle, cp), bridge::read_nothing);
}

asio::awaitable<void> Store::save_async(const Checkpoint& cp) {
    return await([&] { return bridge::save(*impl_->handle, cp); }, bridge::read_nothing);
}

std::optional<Checkpoint> Store::load_latest(const std::string& thread_id) {
    return wait(impl_->handle->load_latest(bytes(thread_id)), bridge::read_checkpoint);
}

asio::awaitable<std::optional<Checkpoint>> Store::load_latest_async(const std::string& thread_id) {
    return await(impl_->handle->load_latest(bytes(thread_id)), bridge::read_checkpoint);
}

std::optional<Checkpoint> Store::load_by_id(const std::string& id) {
    return wait(impl_->handle->load_by_id(bytes(id)), bridge::read_checkpoint);
}

asio::awaitable<std::optional<Checkpoint>> Store::load_by_id_async(const std::string& id) {
    return await(impl_->handle->load_by_id(bytes(id)), bridge::read_checkpoint);
}

std::vector<Checkpoint> Store::list(const std::string& thread_id, int limit) {
    return wait(impl_->handle->list(bytes(thread_id), limit), bridge::read_checkpoints);
}

asio::awaitable<std::vector<Checkpoint>> Store::list_async(const std::string& thread_id,
                                                           int limit) {
    return await(impl_->handle->list(bytes(thread_id), limit), bridge::read_checkpoints);
}

void Store::delete_thread(const std::string& thread_id) {
    wait(impl_->handle->delete_thread(bytes(thread_id)), bridge::read_nothing);
}

asio::awaitable<void> Store::delete_thread_async(const std::string& thread_id) {
    return await(impl_->handle->delete_thread(bytes(thread_id)), bridge::read_nothing);
}

void Store::put_writes(const std::string& thread_id, const std::string& parent_checkpoint_id,
                       const PendingWrite& write) {
    wait(bridge::put_writes(*impl_->handle, thread_id, parent_checkpoint_id, write),
         bridge::read_nothing);
}

asio::awaitable<void> Store::put_writes_async(const std::string& thread_id,
                                              const std::string& parent_checkpoint_id,
                                              const PendingWrite& write) {
    return await(
        [&] { return bridge::put_writes(*impl_->handle, thread_id, parent_checkpoint_id, write); },
        bridge::read_nothing);
}

std::vector<PendingWrite> Store::get_writes(const std::string& thread_id,
                                            const std::string& parent_checkpoint_id) {
    return wait(impl_->handle->get_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                bridge::read_writes);
}

asio::awaitable<std::vector<PendingWrite>> Store::get_writes_async(
    const std::string& thread_id, const std::string& parent_checkpoint_id) {
    return await(impl_->handle->get_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                 bridge::read_writes);
}

void Store::clear_writes(const std::string& thread_id, const std::string& parent_checkpoint_id) {
    wait(impl_->handle->clear_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
         bridge::read_nothing);
}

asio::awaitable<void> Store::clear_writes_async(const std::string& thread_id,
                                                const std::string& parent_checkpoint_id) {
    return await(impl_->handle->clear_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                 bridge::read_nothing);
}

Store::Removed Store::prune(const PruneOptions& options) {
    return wait(impl_->prune(options), bridge::read_removed);
}

asio::awaitable<Store::Removed> Store::prune_async(const PruneOptions& options) {
    return await(impl_->prune(options), bridge::read_removed);
}

Store::Removed Store::expire(const ExpireOptions& options) {
    return wait(impl_->expire(options), bridge::read_removed);
}

asio::awaitable<Store::Removed> Store::expire_async(const ExpireOptions& options) {
    return await(impl_->expire(options), bridge::read_removed);
}

std::vector<Store::ThreadInfo> Store::threads(const ThreadQuery& query) {
    return wait(impl_->threads(query), bridge::read_threads);
}

asio::awaitable<std::vector<Store::ThreadInfo>> Store::threads_async(const ThreadQuery& query) {
    return await(impl_->threads(query), bridge::read_threads);
}

std::vector<Store::HistoryEntry> Store::history(const HistoryQuery& query) {
    return wait(bridge::history(*impl_->handle, query), bridge::read_history);
}

asio::awaitable<std::vector<Store::HistoryEntry>> Store::history_async(const HistoryQuery& query) {
    return await([&] { return bridge::history(*impl_->handle, query); }, bridge::read_history);
}

Store::Stats Store::stats() const {
    const bridge::Counters from = impl_->handle->counters();
    return {
        .calls = from.calls,
        .errors = from.errors,
        .retries = from.retries,
        .reconnects = from.reconnects,
        .connections_in_use = from.connections_in_use,
        .calls_waiting = from.calls_waiting,
        .wait_micros = from.wait_micros,
        .batches = from.batches,
        .batched_writes = from.batched_writes,
        .largest_batch = from.largest_batch,
        .bytes_sent = from.bytes_sent,
        .bytes_saved = from.bytes_saved,
    };
}

std::size_t Store::reconnect_count() const { return stats().reconnects; }

std::size_t Store::pool_size() const { return impl_->pool_size; }

std::size_t Store::blob_count() { return wait(impl_->handle->blob_count(), bridge::read_count); }

void Store::drop_schema() { wait(impl_->handle->drop_schema(), bridge::read_nothing); }

}  // namespace pg_v1
}  // namespace neograph::graph
