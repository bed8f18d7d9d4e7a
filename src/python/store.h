// The C++ class as Python holds it.
#pragma once

#include <neograph/graph/postgres_checkpoint.h>

#include <pybind11/stl.h>

#include "gil.h"
#include "impl.h"

namespace neograph_pg_python {

namespace bridge = neograph_pg_bridge;
namespace py = pybind11;
namespace graph = neograph::graph;
using Base = graph::PostgresCheckpointStore;

inline void block_without_gil(const bridge::Operation& operation,
                              const bridge::SignalCheck& check) {
    const WithoutGil released;
    bridge::block(operation, check);
}

/// Releases the GIL whenever it blocks. The engine keeps it in some of its calls, such as
/// `get_state`, which would stop every thread and starve the callbacks.
class Store final : public Base {
public:
    Store(const std::string& conninfo, const Options& options) : Base(conninfo, options) {
        impl_->blocker = block_without_gil;
    }

    ~Store() override {
        const WithoutGil released;
        impl_.reset();
    }

    const bridge::Handle& handle() const { return *impl_->handle; }
};

/// Opens a store with the options that `settings` names. Ctrl-C interrupts it.
std::shared_ptr<Store> open_store(const std::string& conninfo, const py::dict& settings);

}  // namespace neograph_pg_python
