// What differs between NeoGraph's releases. CMake defines the macro for 0.13 and later.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <stdexcept>

#ifdef NEOGRAPH_PG_MANAGED_BUDGETS

namespace neograph::graph::detail {

/// The engine's policy for budgets. Its library exports these, from a header that is not installed.
class NEOGRAPH_API ManagedBudgetJournalAccess {
public:
    using Lease = std::shared_ptr<OwnedManagedBudgetLease>;
    using Receipt = ManagedBudgetEffectReceipt;
    using Text = const std::string&;

    static bool checkpoint_requires_obligation(const Checkpoint&);
    static std::string storage_key(const ManagedBudgetLeaseScope&);
    static Lease acquire(json& head, bool obliged, const ManagedBudgetLeaseScope&,
                         Text checkpoint_id, Text commitment);
    static Receipt begin(json& head, json& effect, const Lease&, Text effect_id,
                         std::uint64_t amount, Text request_digest);
    static void settle(json& head, json& effect, const Lease&, const Receipt&, sp::runtime::Result,
                       const UsageAccumulator::AuthoritySnapshot&);
    static void publish(json& head, const Lease&, const Checkpoint&);
    static void release(json& head, const Lease&);
    /// Brings a lease up to date with a head that has been committed.
    static void refresh(const Lease&, const json& head);
};

}  // namespace neograph::graph::detail

namespace neograph_pg_bridge {

using Rules = neograph::graph::detail::ManagedBudgetJournalAccess;

inline bool obliges_its_thread(const neograph::graph::Checkpoint& checkpoint) {
    return Rules::checkpoint_requires_obligation(checkpoint);
}

/// Refuses what would not come back from a database, with the exception that NeoGraph's stores use.
inline void require_durable(const neograph::graph::Checkpoint& checkpoint) {
    if (checkpoint.native_history || checkpoint.native_subgraph_writes ||
        checkpoint.channel_values.value("native_checkpoint_required", false)) {
        throw std::invalid_argument(
            "the checkpoint holds native model history that exists only in memory; give the run a "
            "native_history_archive");
    }
    if (checkpoint.metadata.is_object() &&
        checkpoint.metadata.contains("_neograph_provider_checkpoint")) {
        throw std::invalid_argument("the metadata key _neograph_provider_checkpoint is reserved");
    }
}

inline void require_durable(const neograph::graph::PendingWrite& write) {
    if (write.native_result) {
        throw std::invalid_argument(
            "the pending write holds a native result that exists only in memory; give the run a "
            "native_history_archive");
    }
}

}  // namespace neograph_pg_bridge

#else

namespace neograph_pg_bridge {

inline bool obliges_its_thread(const neograph::graph::Checkpoint&) { return false; }
inline void require_durable(const neograph::graph::Checkpoint&) {}
inline void require_durable(const neograph::graph::PendingWrite&) {}

}  // namespace neograph_pg_bridge

#endif
