// The typed face of upkeep and counters. For each method, `operation_for` turns its options into
// JSON, and `fill` its reply into records.
#include "arguments.h"
#include "impl.h"
#include "members.h"

#include <array>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

using bridge::Handle;
using bridge::request;
using bridge::take;

/// In the order of `RunState`.
constexpr std::array<std::string_view, 3> kStates{"waiting", "unfinished", "finished"};

auto operation_for(const Handle& handle, const Store::PruneOptions& it) {
    return request(handle, "prune",
                   {{"keep_last", it.keep_last},
                    {"thread_id", it.thread_id},
                    {"prefix", it.prefix},
                    {"dry_run", it.dry_run}});
}

auto operation_for(const Handle& handle, const Store::ExpireOptions& it) {
    return request(handle, "expire",
                   {{"idle", it.idle},
                    {"include_interrupted", it.include_interrupted},
                    {"prefix", it.prefix},
                    {"dry_run", it.dry_run}});
}

auto operation_for(const Handle& handle, const Store::DeleteOptions& it) {
    return request(handle, "delete_threads",
                   {{"thread_ids", it.thread_ids},
                    {"prefix", it.prefix},
                    {"namespace", it.ns},
                    {"dry_run", it.dry_run}});
}

auto operation_for(const Handle& handle, const Store::SweepOptions& it) {
    return request(handle, "sweep_archive",
                   {{"folder", it.folder}, {"older_than", it.older_than}, {"dry_run", it.dry_run}});
}

auto operation_for(const Handle& handle, const Store::ThreadQuery& it) {
    std::optional<std::string> labels;
    if (!it.labels.is_null()) labels = bridge::dump(it.labels, "the filter on labels");
    return request(handle, "threads",
                   {{"prefix", it.prefix},
                    {"after", it.after},
                    {"limit", it.limit},
                    {"families", it.families},
                    {"state", bridge::name_of(it.state, kStates)},
                    {"family_of", it.family_of},
                    {"labels", labels},
                    {"order", std::string(it.order == Store::Order::Recent ? "recent" : "id")},
                    {"after_activity", it.after_activity}});
}

auto operation_for(const Handle& handle, const std::string& thread_id) {
    return request(handle, "thread", {{"thread_id", thread_id}});
}

auto labelling(const Handle& handle, const std::string& thread_id, const json& labels) {
    return request(handle, "set_labels",
                   {{"thread_id", thread_id}, {"labels", bridge::dump(labels, "the labels")}});
}

auto operation_for(const Handle& handle, const Store::HistoryQuery& it) {
    std::optional<std::string> filter;
    if (!it.metadata.is_null()) filter = bridge::dump(it.metadata, "the metadata filter");
    return request(handle, "history",
                   {{"thread_id", it.thread_id},
                    {"before", it.before},
                    {"metadata", filter},
                    {"limit", it.limit}});
}

auto operation_for(const Handle& handle, const Store::DiffQuery& it) {
    return request(handle, "diff",
                   {{"thread_id", it.thread_id}, {"from_id", it.from}, {"to_id", it.to}});
}

void fill(Store::Removed& to, const json& from) {
    take(from, "threads", to.threads);
    take(from, "items", to.items);
    take(from, "checkpoints", to.checkpoints);
    for (const json& each : from["fates"]) {
        Store::Fate& fate = to.fates.emplace_back();
        take(each, "thread_id", fate.thread_id);
        take(each["removed"], "checkpoints", fate.checkpoints);
        take(each, "spared", fate.spared);
    }
}

void fill(Store::Swept& to, const json& from) {
    take(from, "removed", to.removed);
    take(from, "bytes", to.bytes);
    take(from, "named", to.named);
    take(from, "recent", to.recent);
}

void fill(Store::ThreadInfo& to, const json& from) {
    take(from, "thread_id", to.thread_id);
    take(from, "checkpoints", to.checkpoints);
    take(from, "bytes", to.bytes);
    take(from, "last_activity", to.last_activity);
    take(from, "interrupted", to.interrupted);
    take(from, "waiting_at", to.waiting_at);
    take(from, "subgraphs", to.subgraphs);
    take(from, "claimed", to.claimed);
    take(from, "latest", to.latest);
    take(from, "labels", to.labels);
    take(from, "state", to.state, kStates);
}

void fill(Store::HistoryEntry& to, const json& from) {
    take(from, "id", to.id);
    take(from, "parent_id", to.parent_id);
    take(from, "current_node", to.current_node);
    take(from, "next_nodes", to.next_nodes);
    take(from, "step", to.step);
    take(from, "timestamp", to.timestamp);
    take(from, "changed_channels", to.changed_channels);
    take(from, "starts_branch", to.starts_branch);
    to.interrupt_phase = parse_checkpoint_phase(from.value("interrupt_phase", ""));
    to.metadata = bridge::parse(from.value("metadata", ""), to.id);
}

void fill(Store::Diff& to, const json& from) {
    take(from, "from_id", to.from);
    take(from, "to_id", to.to);
    to.patch = bridge::parse(from.value("patch", ""), to.to);
}

void fill(Store::Stats& to, const json& from) {
    take(from, "calls", to.calls);
    take(from, "errors", to.errors);
    take(from, "retries", to.retries);
    take(from, "reconnects", to.reconnects);
    take(from, "connections_in_use", to.connections_in_use);
    take(from, "calls_waiting", to.calls_waiting);
    take(from, "wait_micros", to.wait_micros);
    take(from, "batches", to.batches);
    take(from, "batched_writes", to.batched_writes);
    take(from, "largest_batch", to.largest_batch);
    take(from, "bytes_sent", to.bytes_sent);
    take(from, "bytes_saved", to.bytes_saved);
}

template <typename Record>
void fill(std::vector<Record>& to, const json& from) {
    for (const json& each : from) fill(to.emplace_back(), each);
}

template <typename Record>
void fill(std::optional<Record>& to, const json& from) {
    if (!from.is_null()) fill(to.emplace(), from);
}

template <typename Record>
Record read_record(const bridge::Operation& ended) {
    Record record;
    fill(record, bridge::read_json(ended));
    return record;
}

template <typename Record>
Record ask(const auto& impl, const auto& options) {
    return impl.wait(operation_for(*impl.handle, options), read_record<Record>);
}

template <typename Record>
asio::awaitable<Record> ask_async(const auto& impl, const auto& options) {
    return impl.await([&] { return operation_for(*impl.handle, options); }, read_record<Record>);
}

}  // namespace

Store::Removed Store::prune(const PruneOptions& options) { return ask<Removed>(*impl_, options); }

asio::awaitable<Store::Removed> Store::prune_async(const PruneOptions& options) {
    return ask_async<Removed>(*impl_, options);
}

Store::Removed Store::expire(const ExpireOptions& options) { return ask<Removed>(*impl_, options); }

asio::awaitable<Store::Removed> Store::expire_async(const ExpireOptions& options) {
    return ask_async<Removed>(*impl_, options);
}

Store::Removed Store::delete_threads(const DeleteOptions& options) {
    return ask<Removed>(*impl_, options);
}

asio::awaitable<Store::Removed> Store::delete_threads_async(const DeleteOptions& options) {
    return ask_async<Removed>(*impl_, options);
}

Store::Swept Store::sweep_archive(const SweepOptions& options) {
    return ask<Swept>(*impl_, options);
}

asio::awaitable<Store::Swept> Store::sweep_archive_async(const SweepOptions& options) {
    return ask_async<Swept>(*impl_, options);
}

std::vector<Store::ThreadInfo> Store::threads(const ThreadQuery& query) {
    return ask<std::vector<ThreadInfo>>(*impl_, query);
}

asio::awaitable<std::vector<Store::ThreadInfo>> Store::threads_async(const ThreadQuery& query) {
    return ask_async<std::vector<ThreadInfo>>(*impl_, query);
}

std::optional<Store::ThreadInfo> Store::thread(const std::string& thread_id) {
    return ask<std::optional<ThreadInfo>>(*impl_, thread_id);
}

asio::awaitable<std::optional<Store::ThreadInfo>> Store::thread_async(
    const std::string& thread_id) {
    return ask_async<std::optional<ThreadInfo>>(*impl_, thread_id);
}

void Store::set_labels(const std::string& thread_id, const json& labels) {
    impl_->wait(labelling(*impl_->handle, thread_id, labels), bridge::read_nothing);
}

asio::awaitable<void> Store::set_labels_async(const std::string& thread_id, const json& labels) {
    return impl_->await([&] { return labelling(*impl_->handle, thread_id, labels); },
                        bridge::read_nothing);
}

std::vector<Store::HistoryEntry> Store::history(const HistoryQuery& query) {
    return ask<std::vector<HistoryEntry>>(*impl_, query);
}

asio::awaitable<std::vector<Store::HistoryEntry>> Store::history_async(const HistoryQuery& query) {
    return ask_async<std::vector<HistoryEntry>>(*impl_, query);
}

Store::Diff Store::diff(const DiffQuery& query) { return ask<Diff>(*impl_, query); }

asio::awaitable<Store::Diff> Store::diff_async(const DiffQuery& query) {
    return ask_async<Diff>(*impl_, query);
}

Store::Stats Store::stats() const {
    return impl_->wait(request(*impl_->handle, "stats"), read_record<Stats>);
}

std::size_t Store::reconnect_count() const { return stats().reconnects; }

std::size_t Store::blob_count() {
    return impl_->wait(request(*impl_->handle, "blob_count"), bridge::read_json).get<std::size_t>();
}

void Store::drop_schema() {
    impl_->wait(request(*impl_->handle, "drop_schema"), bridge::read_nothing);
}

}  // namespace pg_v1
}  // namespace neograph::graph
