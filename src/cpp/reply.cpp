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
    to.id = view(from.id);
    to.parent_id = view(from.parent_id);
    to.current_node = view(from.current_node);
    to.next_nodes = strings<std::vector<std::string>>(from.next_nodes);
    to.interrupt_phase = neograph::graph::parse_checkpoint_phase(view(from.phase));
    to.metadata = parse(from.metadata, from.id);
    to.step = from.step;
    to.timestamp = from.timestamp;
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

void read_nothing(const Operation& operation) { check(operation.failure()); }

json read_json(const Operation& operation) {
    check(operation.failure());
    return json::parse(view(operation.take_json()));
}

rust::Box<ClaimHandle> read_claim(const Operation& operation) {
    check(operation.failure());
    auto claim = operation.take_claim();
    check(operation.failure());
    return claim;
}

std::optional<Checkpoint> read_checkpoint(const Operation& operation) {
    auto all = read_checkpoints(operation);
    if (all.empty()) return std::nullopt;
    return std::move(all.front());
}

std::vector<Checkpoint> read_checkpoints(const Operation& operation) {
    // Otherwise each growth of the vector would copy the states.
    static_assert(std::is_nothrow_move_constructible_v<Checkpoint>);
    std::vector<Checkpoint> out;
    CheckpointOut from{};
    while (operation.next_checkpoint(from)) out.push_back(checkpoint_of(from));
    check(operation.failure());
    return out;
}

std::vector<PendingWrite> read_writes(const Operation& operation) {
    check(operation.failure());
    std::vector<PendingWrite> out;
    for (const auto& from : operation.take_writes()) {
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

}  // namespace neograph_pg_bridge
