// The host's types to and from those of the bridge.
#pragma once

#include <neograph/graph/postgres_checkpoint.h>

#include "neograph-pg/src/bridge/ffi.rs.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace neograph_pg_bridge {

using Store = neograph::graph::PostgresCheckpointStore;

inline rust::Slice<const std::uint8_t> bytes(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view view(const rust::String& text) { return {text.data(), text.size()}; }

template <typename Strings>
rust::Vec<Name> names(const Strings& strings) {
    rust::Vec<Name> out;
    for (const auto& text : strings) out.push_back(Name{bytes(text)});
    return out;
}

/// Throws the exception that `failure` stands for, if it is one.
void check(const Failure& failure);

/// "ok", "cancelled", or the name of the public kind.
const char* outcome_name(Kind kind);

rust::Box<Handle> open(const std::string& conninfo, const Store::Options& options);

/// The operations whose arguments are records.
rust::Box<Operation> save(const Handle& handle, const neograph::graph::Checkpoint& checkpoint,
                          bool awaited);
rust::Box<Operation> publish(const Handle& handle, const BudgetIn& change,
                             const neograph::graph::Checkpoint& checkpoint,
                             const std::shared_ptr<Policy>& policy);
rust::Box<Operation> put_writes(const Handle& handle, const std::string& thread_id,
                                const std::string& parent_id,
                                const neograph::graph::PendingWrite& write);

/// `value` as text. `what` names it in the error if JSON cannot express it.
std::string dump(const neograph::json& value, const char* what);

/// JSON that the store wrote. `owner` names it in an error.
neograph::json parse(std::string_view text, std::string_view owner);
neograph::graph::Checkpoint checkpoint_of(const CheckpointOut& from);

/// Each reads an operation that has ended, and throws if it failed.
void read_nothing(const Operation& operation);
neograph::json read_json(const Operation& operation);
rust::Box<ClaimHandle> read_claim(const Operation& operation);
std::optional<neograph::graph::Checkpoint> read_checkpoint(const Operation& operation);
std::vector<neograph::graph::Checkpoint> read_checkpoints(const Operation& operation);
std::vector<neograph::graph::PendingWrite> read_writes(const Operation& operation);

}  // namespace neograph_pg_bridge
