// The bridge's replies as the host's records.
#include "convert.h"

namespace neograph_pg_bridge {
namespace {

using neograph::json;
using neograph::graph::Checkpoint;
using neograph::graph::PendingWrite;
using Error = neograph::graph::PostgresCheckpointError;

/// NeoGraph 0.14.3 and later stop at a depth of 256 unless told otherwise. The store has a limit of
/// its own, which it checks on the way in.
template <typename Json>
Json parse_at_any_depth(std::string_view text) {
    if constexpr (requires { Json::max_parse_depth; }) {
        return Json::parse(text, SIZE_MAX);
    } else {
        return Json::parse(text);
    }
}

json parse(const rust::String& text, const rust::String& owner) {
    return neograph_pg_bridge::parse(view(text), view(owner));
}

template <typename Strings>
Strings strings(const rust::Vec<rust::String>& texts) {
    Strings out;
    for (const auto& text : texts) out.insert(out.end(), std::string(text));
    return out;
}

using Names = std::vector<std::string>;

Reply reply(const Operation& operation) {
    Failure failure{};
    Reply out = operation.reply(failure);
    check(failure);
    return out;
}

/// Fills the fields that a checkpoint and a history entry have in common.
template <typename To, typename From>
void read_header(To& to, const From& from) {
    to.id = view(from.id);
    to.parent_id = view(from.parent_id);
    to.current_node = view(from.current_node);
    to.next_nodes = strings<Names>(from.next_nodes);
    to.interrupt_phase = neograph::graph::parse_checkpoint_phase(view(from.phase));
    to.metadata = parse(from.metadata, from.id);
    to.step = from.step;
    to.timestamp = from.timestamp;
}

}  // namespace

json parse(std::string_view text, std::string_view owner) {
    try {
        return parse_at_any_depth<json>(text);
    } catch (const json::parse_error& error) {
        throw Error(Error::Kind::Corrupt, "the stored JSON of " + json(owner).dump() +
                                              " does not parse: " + error.what());
    }
}

Checkpoint checkpoint_of(const CheckpointOut& from) {
    Checkpoint to;
    read_header(to, from);
    to.thread_id = view(from.thread_id);
    to.channel_values = parse(from.channel_values, from.id);
    to.channel_versions = parse(from.channel_versions, from.id);
    for (const auto& barrier : from.barriers) {
        to.barrier_state.emplace(view(barrier.node),
                                 strings<std::set<std::string>>(barrier.arrived));
    }
    to.schema_version = static_cast<decltype(to.schema_version)>(from.schema_version);
    return to;
}

void read_nothing(const Operation& operation) { reply(operation); }

std::size_t read_count(const Operation& operation) { return reply(operation).count; }

std::optional<Checkpoint> read_checkpoint(const Operation& operation) {
    auto all = read_checkpoints(operation);
    if (all.empty()) return std::nullopt;
    return std::move(all.front());
}

std::vector<Checkpoint> read_checkpoints(const Operation& operation) {
    std::vector<Checkpoint> out;
    out.reserve(read_count(operation));
    CheckpointOut from{};
    Failure failure{};
    while (operation.next_checkpoint(from, failure)) out.push_back(checkpoint_of(from));
    check(failure);
    return out;
}

std::vector<PendingWrite> read_writes(const Operation& operation) {
    const Reply all = reply(operation);
    std::vector<PendingWrite> out;
    out.reserve(all.writes.size());
    for (const auto& from : all.writes) {
        PendingWrite& to = out.emplace_back();
        to.task_id = view(from.task_id);
        to.task_path = view(from.task_path);
        to.node_name = view(from.node_name);
        to.writes = parse(from.writes, from.task_id);
        to.command = parse(from.command, from.task_id);
        to.sends = parse(from.sends, from.task_id);
        to.step = from.step;
        to.timestamp = from.timestamp;
    }
    return out;
}

Store::Removed read_removed(const Operation& operation) {
    const Reply from = reply(operation);
    Store::Removed to{.threads = from.removed_threads, .checkpoints = from.count};
    for (const auto& fate : from.fates) {
        to.fates.push_back(
            {std::string(fate.thread_id), fate.checkpoints, std::string(fate.spared)});
    }
    return to;
}

Store::Diff read_diff(const Operation& operation) {
    const DiffOut diff = reply(operation).diff;
    return {std::string(diff.from), std::string(diff.to), parse(diff.patch, diff.to)};
}

Store::Transferred read_transferred(const Operation& operation) {
    const TransferOut from = reply(operation).transfer;
    return {from.families, from.checkpoints, from.pending_writes, from.unchanged};
}

std::vector<Store::ThreadInfo> read_threads(const Operation& operation) {
    const Reply all = reply(operation);
    std::vector<Store::ThreadInfo> out;
    for (const auto& from : all.threads) {
        out.push_back({
            .thread_id = std::string(from.thread_id),
            .checkpoints = from.checkpoints,
            .bytes = from.bytes,
            .last_activity = from.last_activity,
            .interrupted = from.interrupted,
            .state = static_cast<Store::RunState>(from.state),
            .waiting_at = std::string(from.waiting_at),
            .subgraphs = from.subgraphs,
            .claimed = from.claimed,
        });
    }
    return out;
}

std::vector<Store::HistoryEntry> read_history(const Operation& operation) {
    const Reply all = reply(operation);
    std::vector<Store::HistoryEntry> out;
    for (const auto& from : all.history) {
        Store::HistoryEntry& to = out.emplace_back();
        read_header(to, from);
        to.changed_channels = strings<Names>(from.changed_channels);
        to.starts_branch = from.starts_branch;
    }
    return out;
}

}  // namespace neograph_pg_bridge
