// neograph_pg._native. The package checks the arguments and gives the results their classes, so
// durations here are milliseconds, JSON is text, and records are dicts.
#include <istream>
#include <ostream>

#include "files.h"
#include "store.h"

namespace neograph_pg_python {
namespace {

using namespace py::literals;
using Text = const std::string&;
using MaybeText = const std::optional<std::string>&;
using Texts = const std::vector<std::string>&;
using Milliseconds = std::chrono::milliseconds;

py::dict record(const Base::Removed& from) {
    py::list fates;
    for (const auto& fate : from.fates)
        fates.append(py::make_tuple(fate.thread_id, fate.checkpoints, fate.spared));
    return py::dict("threads"_a = from.threads, "checkpoints"_a = from.checkpoints,
                    "fates"_a = fates);
}

py::dict record(const Base::Diff& diff) {
    return py::dict("from"_a = diff.from, "to"_a = diff.to, "patch"_a = diff.patch.dump());
}

py::dict record(const Base::Transferred& from) {
    return py::dict("families"_a = from.families, "checkpoints"_a = from.checkpoints,
                    "pending_writes"_a = from.pending_writes, "unchanged"_a = from.unchanged);
}

py::dict record(const Base::ThreadInfo& from) {
    return py::dict("thread_id"_a = from.thread_id, "checkpoints"_a = from.checkpoints,
                    "bytes"_a = from.bytes, "last_activity"_a = from.last_activity,
                    "interrupted"_a = from.interrupted, "state"_a = static_cast<int>(from.state),
                    "waiting_at"_a = from.waiting_at, "subgraphs"_a = from.subgraphs,
                    "claimed"_a = from.claimed);
}

py::dict record(const Base::HistoryEntry& from) {
    return py::dict(
        "id"_a = from.id, "parent_id"_a = from.parent_id, "current_node"_a = from.current_node,
        "next_nodes"_a = from.next_nodes, "interrupt_phase"_a = from.interrupt_phase,
        "metadata"_a = from.metadata.dump(), "step"_a = from.step, "timestamp"_a = from.timestamp,
        "changed_channels"_a = from.changed_channels, "starts_branch"_a = from.starts_branch);
}

py::dict record(const Base::Stats& from) {
    return py::dict("calls"_a = from.calls, "errors"_a = from.errors, "retries"_a = from.retries,
                    "reconnects"_a = from.reconnects,
                    "connections_in_use"_a = from.connections_in_use,
                    "calls_waiting"_a = from.calls_waiting, "wait_micros"_a = from.wait_micros,
                    "batches"_a = from.batches, "batched_writes"_a = from.batched_writes,
                    "largest_batch"_a = from.largest_batch, "bytes_sent"_a = from.bytes_sent,
                    "bytes_saved"_a = from.bytes_saved);
}

template <typename Item>
py::list record(const std::vector<Item>& from) {
    py::list records;
    for (const Item& item : from) records.append(record(item));
    return records;
}

template <typename Call>
auto ask(Call call) {
    return record(without_gil(call));
}

/// Destroying a claim blocks, and runs the call hook on another thread.
std::shared_ptr<Base::Claim> claim(Store& store, Text thread_id, std::int64_t ttl,
                                   std::int64_t wait) {
    const WithoutGil released;
    return {new Base::Claim(store.claim(thread_id, {Milliseconds(ttl), Milliseconds(wait)})),
            [](Base::Claim* held) { without_gil([&] { delete held; }); }};
}

auto prune(Store& store, std::size_t keep_last, MaybeText thread_id, bool dry_run, Text prefix) {
    return ask([&] { return store.prune({keep_last, thread_id, dry_run, prefix}); });
}

auto expire(Store& store, std::int64_t idle, bool include_interrupted, bool dry_run, Text prefix) {
    return ask(
        [&] { return store.expire({Milliseconds(idle), include_interrupted, dry_run, prefix}); });
}

auto delete_threads(Store& store, Texts thread_ids, MaybeText prefix, bool dry_run) {
    return ask([&] { return store.delete_threads({thread_ids, prefix, dry_run}); });
}

auto threads(Store& store, Text prefix, MaybeText after, std::size_t limit, bool families,
             std::optional<int> state, MaybeText family_of) {
    Base::ThreadQuery query{prefix, after, limit, families, {}, family_of};
    if (state) query.state = static_cast<Base::RunState>(*state);
    return ask([&] { return store.threads(query); });
}

auto diff(Store& store, Text thread_id, MaybeText from, MaybeText to) {
    return ask([&] { return store.diff({thread_id, from, to}); });
}

auto export_threads(Store& store, Texts thread_ids, MaybeText prefix, py::handle write) {
    FileBuffer buffer(write);
    std::ostream out(&buffer);
    out.exceptions(std::ios::badbit);
    return ask([&] { return store.export_threads({thread_ids, prefix}, out); });
}

auto import_threads(Store& store, py::handle read) {
    FileBuffer buffer(read);
    std::istream in(&buffer);
    return ask([&] { return store.import_threads(in); });
}

auto history(Store& store, Text thread_id, MaybeText before, Text metadata, std::size_t limit) {
    return ask(
        [&] { return store.history({thread_id, before, neograph::json::parse(metadata), limit}); });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    watch_for_exit();
    translate_errors();
    using Released = py::call_guard<WithoutGil>;
    py::class_<Base::Claim, std::shared_ptr<Base::Claim>>(module, "Claim")
        .def("thread_id", &Base::Claim::thread_id)
        .def("check", &Base::Claim::check, Released())
        .def("release", &Base::Claim::release, Released());
    py::class_<Store, graph::CheckpointStore, std::shared_ptr<Store>>(module, "Store")
        .def(py::init(&open_store))
        .def("_claim", claim)
        .def("_prune", prune)
        .def("_expire", expire)
        .def("_delete_threads", delete_threads)
        .def("_diff", diff)
        .def("_export_threads", export_threads)
        .def("_import_threads", import_threads)
        .def("_threads", threads)
        .def("_history", history)
        .def("_stats", [](const Store& store) { return ask([&] { return store.stats(); }); })
        .def("_pool_size", &Store::pool_size)
        .def("_blob_count", &Store::blob_count, Released())
        .def("_drop_schema", &Store::drop_schema, Released())
        .def("_close", &Store::close, Released());
}

}  // namespace neograph_pg_python
