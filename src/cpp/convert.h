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

static_assert(int(State::Waiting) == int(Store::RunState::Waiting) &&
              int(State::Unfinished) == int(Store::RunState::Unfinished) &&
              int(State::Finished) == int(Store::RunState::Finished));

inline rust::Slice<const std::uint8_t> bytes(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view view(const rust::String& text) { return {text.data(), text.size()}; }

inline MaybeText maybe(const std::optional<std::string>& text) {
    return {text.has_value(), bytes(text ? std::string_view(*text) : "")};
}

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
rust::Box<Operation> save(const Handle& handle, const neograph::graph::Checkpoint& checkpoint);
rust::Box<Operation> publish(const Handle& handle, const BudgetIn& change,
                             const neograph::graph::Checkpoint& checkpoint,
                             const std::shared_ptr<Policy>& policy);
rust::Box<Operation> put_writes(const Handle& handle, const std::string& thread_id,
                                const std::string& parent_id,
                                const neograph::graph::PendingWrite& write);
rust::Box<Operation> claim(const Handle& handle, const std::string& thread_id,
                           const Store::ClaimOptions& options);
rust::Box<Operation> prune(const Handle& handle, const Store::PruneOptions& options);
rust::Box<Operation> expire(const Handle& handle, const Store::ExpireOptions& options);
rust::Box<Operation> delete_threads(const Handle& handle, const Store::DeleteOptions& options);
rust::Box<Operation> diff(const Handle& handle, const Store::DiffQuery& query);
rust::Box<Operation> threads(const Handle& handle, const Store::ThreadQuery& query);
rust::Box<Operation> history(const Handle& handle, const Store::HistoryQuery& query);

/// JSON that the store wrote. `owner` names it in an error.
neograph::json parse(std::string_view text, std::string_view owner);
neograph::graph::Checkpoint checkpoint_of(const CheckpointOut& from);

/// Each reads an operation that has ended, and throws if it failed.
void read_nothing(const Operation& operation);
std::size_t read_count(const Operation& operation);
std::optional<neograph::graph::Checkpoint> read_checkpoint(const Operation& operation);
std::vector<neograph::graph::Checkpoint> read_checkpoints(const Operation& operation);
std::vector<neograph::graph::PendingWrite> read_writes(const Operation& operation);
Store::Removed read_removed(const Operation& operation);
Store::Diff read_diff(const Operation& operation);
Store::Transferred read_transferred(const Operation& operation);
std::vector<Store::ThreadInfo> read_threads(const Operation& operation);
std::vector<Store::HistoryEntry> read_history(const Operation& operation);

}  // namespace neograph_pg_bridge
