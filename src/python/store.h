// The C++ class as Python holds it.
#pragma once

#include <neograph/graph/postgres_checkpoint.h>

#include <pybind11/stl.h>

#include "gil.h"

namespace neograph_pg_python {

namespace py = pybind11;
namespace graph = neograph::graph;
using Base = graph::PostgresCheckpointStore;

/// Releases the GIL in each blocking method of the engine's interface. The engine keeps it in some
/// of its calls, such as `get_state`, which would stop every thread and starve the callbacks.
class Store final : public Base {
public:
    using Base::Base;
    using Checkpoint = graph::Checkpoint;
    using Text = const std::string&;

    ~Store() override {
        const WithoutGil released;
        close();
    }

    void save(const Checkpoint& cp) override {
        without_gil([&] { Base::save(cp); });
    }
    std::optional<Checkpoint> load_latest(Text thread_id) override {
        return without_gil([&] { return Base::load_latest(thread_id); });
    }
    std::optional<Checkpoint> load_by_id(Text id) override {
        return without_gil([&] { return Base::load_by_id(id); });
    }
    std::vector<Checkpoint> list(Text thread_id, int limit) override {
        return without_gil([&] { return Base::list(thread_id, limit); });
    }
    void delete_thread(Text thread_id) override {
        without_gil([&] { Base::delete_thread(thread_id); });
    }
    void put_writes(Text thread_id, Text parent_id, const graph::PendingWrite& write) override {
        without_gil([&] { Base::put_writes(thread_id, parent_id, write); });
    }
    std::vector<graph::PendingWrite> get_writes(Text thread_id, Text parent_id) override {
        return without_gil([&] { return Base::get_writes(thread_id, parent_id); });
    }
    void clear_writes(Text thread_id, Text parent_id) override {
        without_gil([&] { Base::clear_writes(thread_id, parent_id); });
    }
    bool requires_managed_budget(Text thread_id) override {
        return without_gil([&] { return Base::requires_managed_budget(thread_id); });
    }
    Lease acquire_managed_budget_lease(const graph::ManagedBudgetLeaseScope& scope, Text id,
                                       Text commitment) override {
        return without_gil(
            [&] { return Base::acquire_managed_budget_lease(scope, id, commitment); });
    }
    void publish_managed_budget_checkpoint(const Lease& lease, const Checkpoint& cp) override {
        without_gil([&] { Base::publish_managed_budget_checkpoint(lease, cp); });
    }
    void release_managed_budget_lease(const Lease& lease) override {
        without_gil([&] { Base::release_managed_budget_lease(lease); });
    }
};

/// Opens a store with the options that `settings` names. Ctrl-C interrupts it.
std::shared_ptr<Store> open_store(const std::string& conninfo, const py::dict& settings);

/// Makes `PostgresCheckpointError` arrive as `neograph_pg.CheckpointError`, from the engine too.
void translate_errors();

}  // namespace neograph_pg_python
