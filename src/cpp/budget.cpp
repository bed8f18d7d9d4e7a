// Managed budgets. Each method hands one of the engine's rules to a transaction in Rust.
//
// `settle_managed_budget_effect_async` is NeoGraph's default, which runs the blocking method on a
// thread of its own. An override would have to copy a type that the wheel's build cannot see.
#ifdef NEOGRAPH_PG_MANAGED_BUDGETS

#include "host.h"
#include "impl.h"

#include <mutex>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

using bridge::Rules;
using Lease = Store::Lease;
using Receipt = ManagedBudgetEffectReceipt;

/// A thread's journal while a rule changes it, and what the rule gives its caller.
struct Entry {
    json head;
    json effect;
    bool obliged = false;
    Lease lease;
    Receipt receipt;
};

/// One change to a journal. Rust may ask for a decision more than once, and after the caller left.
class Change final : public bridge::Policy, public std::enable_shared_from_this<Change> {
public:
    using Rule = std::function<void(Entry&)>;

    Change(Lease lease, Rule rule) : lease_(std::move(lease)), rule_(std::move(rule)) {}

    /// The rule applies only while the checkpoint `id` is stored, and has this commitment.
    Change& from_source(std::string id, std::string commitment) {
        source_id_ = std::move(id);
        commitment_ = std::move(commitment);
        return *this;
    }

    rust::Box<bridge::Operation> acquire(const bridge::Handle& handle,
                                         const ManagedBudgetLeaseScope& scope) {
        const std::string thread_id = Rules::storage_key(scope);
        return handle.change_budget({bytes(thread_id), {}, {}, bytes(source_id_)}, {},
                                    shared_from_this());
    }

    rust::Box<bridge::Operation> update(const bridge::Handle& handle,
                                        const std::string& effect_id = {}) {
        const std::string thread_id = Rules::storage_key(held().scope());
        return handle.change_budget(
            {bytes(thread_id), bytes(held().bank_generation()), bytes(effect_id), {}}, {},
            shared_from_this());
    }

    rust::Box<bridge::Operation> publish(const bridge::Handle& handle, const Checkpoint& cp) {
        const std::string thread_id = Rules::storage_key(held().scope());
        from_source(held().head_checkpoint_id(), held().head_commitment());
        return bridge::publish(handle, {bytes(thread_id), {}, {}, bytes(source_id_)}, cp,
                               shared_from_this());
    }

    bool decide(const bridge::JournalOut& journal,
                bridge::Decision& decision) const noexcept override {
        const std::lock_guard lock(mutex_);
        try {
            require_source(journal);
            entry_ = {bridge::parse(bridge::view(journal.head), "a budget"),
                      bridge::parse(bridge::view(journal.effect), "a budget's effect"),
                      journal.obliged,
                      lease_,
                      {}};
            rule_(entry_);
            decision.head = entry_.head.dump();
            decision.effect = entry_.effect.dump();
            return true;
        } catch (...) {
            refusal_ = std::current_exception();
            return false;
        }
    }

    /// Reads the operation, which has ended. The lease learns of the change only if it committed.
    Entry finish(const bridge::Operation& operation) {
        const std::lock_guard lock(mutex_);
        if (refusal_) std::rethrow_exception(refusal_);
        bridge::read_nothing(operation);
        Rules::refresh(entry_.lease, entry_.head);
        return std::move(entry_);
    }

    /// Makes sure that the rule is not running and never runs again.
    void withdraw() {
        const std::lock_guard lock(mutex_);
        rule_ = nullptr;
    }

private:
    const OwnedManagedBudgetLease& held() const {
        if (!lease_) throw std::invalid_argument("a budget can be changed only with its lease");
        return *lease_;
    }

    void require_source(const bridge::JournalOut& journal) const {
        if (source_id_.empty()) return;
        if (!journal.has_source || managed_budget_checkpoint_commitment(
                                       bridge::checkpoint_of(journal.source)) != commitment_) {
            throw std::runtime_error("the checkpoint " + json(source_id_).dump() +
                                     ", on which the budget rests, is gone or was changed");
        }
    }

    const Lease lease_;
    Rule rule_;
    std::string source_id_;
    std::string commitment_;
    mutable std::mutex mutex_;
    mutable Entry entry_;
    mutable std::exception_ptr refusal_;
};

using Shared = std::shared_ptr<Change>;

Shared acquiring(const ManagedBudgetLeaseScope& scope, const std::string& checkpoint_id,
                 const std::string& commitment) {
    auto change = std::make_shared<Change>(nullptr, [=](Entry& entry) {
        entry.lease = Rules::acquire(entry.head, entry.obliged, scope, checkpoint_id, commitment);
    });
    change->from_source(checkpoint_id, commitment);
    return change;
}

Shared beginning(const Lease& lease, const std::string& effect_id, std::uint64_t amount,
                 const std::string& digest) {
    return std::make_shared<Change>(lease, [=](Entry& entry) {
        entry.receipt = Rules::begin(entry.head, entry.effect, lease, effect_id, amount, digest);
    });
}

Shared publishing(const Lease& lease, const std::shared_ptr<const Checkpoint>& cp) {
    return std::make_shared<Change>(lease,
                                    [=](Entry& entry) { Rules::publish(entry.head, lease, *cp); });
}

Shared releasing(const Lease& lease) {
    return std::make_shared<Change>(lease,
                                    [=](Entry& entry) { Rules::release(entry.head, lease); });
}

auto read_lease(Shared change) {
    return [=](const bridge::Operation& ended) { return change->finish(ended).lease; };
}

auto read_receipt(Shared change) {
    return [=](const bridge::Operation& ended) { return change->finish(ended).receipt; };
}

auto read_done(Shared change) {
    return [=](const bridge::Operation& ended) { change->finish(ended); };
}

bool read_answer(const bridge::Operation& ended) { return bridge::read_json(ended).get<bool>(); }

}  // namespace

bool Store::requires_managed_budget(const std::string& thread_id) {
    return impl_->wait(impl_->handle->requires_managed_budget(bytes(thread_id)), read_answer);
}

asio::awaitable<bool> Store::requires_managed_budget_async(std::string thread_id) {
    return impl_->await(impl_->handle->requires_managed_budget(bytes(thread_id)), read_answer);
}

Lease Store::acquire_managed_budget_lease(const ManagedBudgetLeaseScope& scope,
                                          const std::string& checkpoint_id,
                                          const std::string& commitment) {
    const Shared change = acquiring(scope, checkpoint_id, commitment);
    return impl_->wait(change->acquire(*impl_->handle, scope), read_lease(change));
}

asio::awaitable<Lease> Store::acquire_managed_budget_lease_async(ManagedBudgetLeaseScope scope,
                                                                 std::string checkpoint_id,
                                                                 std::string commitment) {
    const Shared change = acquiring(scope, checkpoint_id, commitment);
    return impl_->await([&] { return change->acquire(*impl_->handle, scope); }, read_lease(change));
}

Receipt Store::begin_managed_budget_effect(const Lease& lease, const std::string& effect_id,
                                           std::uint64_t amount,
                                           const std::string& request_digest) {
    const Shared change = beginning(lease, effect_id, amount, request_digest);
    return impl_->wait(change->update(*impl_->handle, effect_id), read_receipt(change));
}

asio::awaitable<Receipt> Store::begin_managed_budget_effect_async(Lease lease,
                                                                  std::string effect_id,
                                                                  std::uint64_t amount,
                                                                  std::string request_digest) {
    const Shared change = beginning(lease, effect_id, amount, request_digest);
    return impl_->await([&] { return change->update(*impl_->handle, effect_id); },
                        read_receipt(change));
}

void Store::settle_managed_budget_effect(const Lease& lease, const Receipt& effect,
                                         sp::runtime::Result outcome,
                                         const UsageAccumulator::AuthoritySnapshot& authority) {
    const auto change = std::make_shared<Change>(lease, [&](Entry& entry) {
        Rules::settle(entry.head, entry.effect, lease, effect, outcome, authority);
    });
    // The rule borrows the arguments, and a call that times out can leave it behind.
    const std::shared_ptr<Change> guard(change.get(), std::mem_fn(&Change::withdraw));
    impl_->wait(change->update(*impl_->handle, effect.effect_id()), read_done(change));
}

void Store::publish_managed_budget_checkpoint(const Lease& lease, const Checkpoint& cp) {
    const Shared change = publishing(lease, std::make_shared<const Checkpoint>(cp));
    impl_->wait(change->publish(*impl_->handle, cp), read_done(change));
}

asio::awaitable<void> Store::publish_managed_budget_checkpoint_async(Lease lease, Checkpoint cp) {
    const auto kept = std::make_shared<const Checkpoint>(std::move(cp));
    const Shared change = publishing(lease, kept);
    return impl_->await([&] { return change->publish(*impl_->handle, *kept); }, read_done(change));
}

void Store::release_managed_budget_lease(const Lease& lease) {
    const Shared change = releasing(lease);
    impl_->wait(change->update(*impl_->handle), read_done(change));
}

asio::awaitable<void> Store::release_managed_budget_lease_async(Lease lease) {
    const Shared change = releasing(lease);
    return impl_->await([&] { return change->update(*impl_->handle); }, read_done(change));
}

}  // namespace pg_v1
}  // namespace neograph::graph

#endif
