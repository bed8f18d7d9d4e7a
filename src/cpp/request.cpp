// The host's records as arguments of the bridge.
#include "convert.h"
#include "host.h"

namespace neograph_pg_bridge {
namespace {

using neograph::json;
using Error = neograph::graph::PostgresCheckpointError;

/// Where a value keeps channels, so that an error can name the one at fault.
enum class Channels { None, ByName, Listed };

/// A name in quotes, escaped so that it is safe to print whatever its bytes are.
std::string quoted(const std::string& name) {
    const std::string text = json(name).dump();
    return text.empty() ? "whose name is not UTF-8" : text;
}

std::string faulty_channel(const json& value, Channels channels) {
    if (channels == Channels::None) return {};
    // Indexing a const value and iterating give views; a copy would be deep, and recursive.
    const json entries = channels == Channels::ByName ? value["channels"] : json();
    const json& parent = channels == Channels::ByName ? entries : value;
    for (auto it = parent.begin(), end = parent.end(); it != end; ++it) {
        const json entry = it.value();
        const std::string name =
            channels == Channels::ByName ? it.key() : entry.value("channel", "");
        if (entry.dump().empty() || json(name).dump().empty()) return ", channel " + quoted(name);
    }
    return {};
}

/// The host's `dump` gives an empty string for what JSON cannot express. This throws instead, and
/// names the channel at fault.
std::string dump_naming(const json& value, const char* what, Channels channels) {
    std::string text = value.dump();
    if (!text.empty()) return text;
    throw Error(Error::Kind::InvalidInput,
                what + faulty_channel(value, channels) +
                    ": JSON cannot hold NaN, infinity, or text that is not UTF-8");
}

/// Calls `use` with the checkpoint as the bridge takes it.
template <typename Use>
rust::Box<Operation> with_argument(const neograph::graph::Checkpoint& checkpoint, Use use) {
    require_durable(checkpoint);
    const auto values = dump_naming(checkpoint.channel_values, "channel_values", Channels::ByName);
    const auto versions = dump(checkpoint.channel_versions, "channel_versions");
    const auto metadata = dump(checkpoint.metadata, "metadata");
    rust::Vec<BarrierIn> barriers;
    for (const auto& [node, arrived] : checkpoint.barrier_state) {
        barriers.push_back(BarrierIn{bytes(node), names(arrived)});
    }
    return use(CheckpointIn{
        .id = bytes(checkpoint.id),
        .thread_id = bytes(checkpoint.thread_id),
        .parent_id = bytes(checkpoint.parent_id),
        .channel_values = bytes(values),
        .channel_versions = bytes(versions),
        .current_node = bytes(checkpoint.current_node),
        .next_nodes = names(checkpoint.next_nodes),
        .phase = bytes(to_string(checkpoint.interrupt_phase)),
        .barriers = std::move(barriers),
        .metadata = bytes(metadata),
        .step = checkpoint.step,
        .timestamp = checkpoint.timestamp,
        .schema_version = static_cast<std::uint32_t>(checkpoint.schema_version),
    });
}

}  // namespace

std::string dump(const json& value, const char* what) {
    return dump_naming(value, what, Channels::None);
}

rust::Box<Operation> save(const Handle& handle, const neograph::graph::Checkpoint& checkpoint,
                          bool awaited) {
    return with_argument(checkpoint, [&](const CheckpointIn& argument) {
        return handle.save(argument, obliges_its_thread(checkpoint), awaited);
    });
}

rust::Box<Operation> publish(const Handle& handle, const BudgetIn& change,
                             const neograph::graph::Checkpoint& checkpoint,
                             const std::shared_ptr<Policy>& policy) {
    return with_argument(checkpoint, [&](const CheckpointIn& argument) {
        return handle.change_budget(change, {&argument, 1}, policy);
    });
}

rust::Box<Operation> put_writes(const Handle& handle, const std::string& thread_id,
                                const std::string& parent_id,
                                const neograph::graph::PendingWrite& write) {
    require_durable(write);
    const auto writes = dump_naming(write.writes, "the pending write's writes", Channels::Listed);
    const auto command = dump(write.command, "the pending write's command");
    const auto sends = dump(write.sends, "the pending write's sends");
    const WriteIn argument{
        .task_id = bytes(write.task_id),
        .task_path = bytes(write.task_path),
        .node_name = bytes(write.node_name),
        .writes = bytes(writes),
        .command = bytes(command),
        .sends = bytes(sends),
        .step = write.step,
        .timestamp = write.timestamp,
    };
    return handle.put_writes(bytes(thread_id), bytes(parent_id), argument);
}

}  // namespace neograph_pg_bridge
