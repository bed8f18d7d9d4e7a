// The public class's methods that the engine calls. Each names an operation and how to read its
// reply; `wait` and `await` do the rest.
#include <neograph/graph/postgres_checkpoint.h>

#include "impl.h"

namespace neograph::graph {
inline namespace pg_v1 {

Store::PostgresCheckpointStore(const std::string& conninfo, std::size_t pool_size)
    : PostgresCheckpointStore(conninfo, Options{.pool_size = pool_size}) {}

Store::PostgresCheckpointStore(const std::string& conninfo, const Options& options)
    : impl_(new Impl{{options.check_signals}, bridge::open(conninfo, options), options.pool_size}) {
}

Store::~PostgresCheckpointStore() = default;

void Store::close() { impl_->handle->close(); }

void Store::save(const Checkpoint& cp) {
    impl_->wait(bridge::save(*impl_->handle, cp, false), bridge::read_nothing);
}

asio::awaitable<void> Store::save_async(const Checkpoint& cp) {
    return impl_->await([&] { return bridge::save(*impl_->handle, cp, true); },
                        bridge::read_nothing);
}

std::optional<Checkpoint> Store::load_latest(const std::string& thread_id) {
    return impl_->wait(impl_->handle->load_latest(bytes(thread_id)), bridge::read_checkpoint);
}

asio::awaitable<std::optional<Checkpoint>> Store::load_latest_async(const std::string& thread_id) {
    return impl_->await(impl_->handle->load_latest(bytes(thread_id)), bridge::read_checkpoint);
}

std::optional<Checkpoint> Store::load_by_id(const std::string& id) {
    return impl_->wait(impl_->handle->load_by_id(bytes(id)), bridge::read_checkpoint);
}

asio::awaitable<std::optional<Checkpoint>> Store::load_by_id_async(const std::string& id) {
    return impl_->await(impl_->handle->load_by_id(bytes(id)), bridge::read_checkpoint);
}

std::vector<Checkpoint> Store::list(const std::string& thread_id, int limit) {
    return impl_->wait(impl_->handle->list(bytes(thread_id), limit), bridge::read_checkpoints);
}

asio::awaitable<std::vector<Checkpoint>> Store::list_async(const std::string& thread_id,
                                                           int limit) {
    return impl_->await(impl_->handle->list(bytes(thread_id), limit), bridge::read_checkpoints);
}

void Store::delete_thread(const std::string& thread_id) {
    impl_->wait(impl_->handle->delete_thread(bytes(thread_id)), bridge::read_nothing);
}

asio::awaitable<void> Store::delete_thread_async(const std::string& thread_id) {
    return impl_->await(impl_->handle->delete_thread(bytes(thread_id)), bridge::read_nothing);
}

void Store::put_writes(const std::string& thread_id, const std::string& parent_checkpoint_id,
                       const PendingWrite& write) {
    impl_->wait(bridge::put_writes(*impl_->handle, thread_id, parent_checkpoint_id, write),
                bridge::read_nothing);
}

asio::awaitable<void> Store::put_writes_async(const std::string& thread_id,
                                              const std::string& parent_checkpoint_id,
                                              const PendingWrite& write) {
    return impl_->await(
        [&] { return bridge::put_writes(*impl_->handle, thread_id, parent_checkpoint_id, write); },
        bridge::read_nothing);
}

std::vector<PendingWrite> Store::get_writes(const std::string& thread_id,
                                            const std::string& parent_checkpoint_id) {
    return impl_->wait(impl_->handle->get_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                       bridge::read_writes);
}

asio::awaitable<std::vector<PendingWrite>> Store::get_writes_async(
    const std::string& thread_id, const std::string& parent_checkpoint_id) {
    return impl_->await(impl_->handle->get_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                        bridge::read_writes);
}

void Store::clear_writes(const std::string& thread_id, const std::string& parent_checkpoint_id) {
    impl_->wait(impl_->handle->clear_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                bridge::read_nothing);
}

asio::awaitable<void> Store::clear_writes_async(const std::string& thread_id,
                                                const std::string& parent_checkpoint_id) {
    return impl_->await(impl_->handle->clear_writes(bytes(thread_id), bytes(parent_checkpoint_id)),
                        bridge::read_nothing);
}

std::size_t Store::pool_size() const { return impl_->pool_size; }

}  // namespace pg_v1
}  // namespace neograph::graph
