// The long-term memory as Python holds it.
#pragma once

#include "memory_impl.h"
#include "store.h"

namespace neograph_pg_python {

/// Its calls release the GIL as those of its store do.
class Memory final : public graph::PostgresMemory {
public:
    explicit Memory(const neograph_pg_python::Store& store) : PostgresMemory(store) {}

    /// If this outlives the store it closes it, which waits for threads that may need the GIL.
    ~Memory() override {
        const WithoutGil released;
        impl_.reset();
    }
};

/// Values arrive inside the engine's `StoreItem`, so that the engine converts them from and to
/// Python, exactly as for its own store.
inline void define_memory(py::module_& module) {
    using Item = Memory::Item;
    using Number = std::optional<std::int64_t>;
    py::class_<Item, graph::StoreItem>(
        module, "MemoryItem", "The engine's `StoreItem`, with a `version` and an `expires_at`.")
        .def_readonly("version", &Item::version)
        .def_readonly("expires_at", &Item::expires_at);
    // The base is named through its subclass, since `graph::Store` is ambiguous in this library.
    py::class_<Memory, Memory::Store, std::shared_ptr<Memory>>(module, "Memory")
        .def(py::init<const Store&>())
        .def("_put",
             [](Memory& it, const graph::StoreItem& item, Number ttl, Number if_version) {
                 Memory::PutOptions options{.if_version = if_version};
                 if (ttl) options.ttl = std::chrono::milliseconds(*ttl);
                 it.put(item.ns, item.key, item.value, options);
             })
        .def("_get", &Memory::get_item)
        .def("_search",
             [](const Memory& it, const graph::StoreItem& pattern,
                std::optional<graph::StoreItem> after, std::size_t limit) {
                 return it.search_items({pattern.ns, pattern.value, std::move(after), limit});
             })
        .def("_delete_namespace", &Memory::delete_namespace);
}

}  // namespace neograph_pg_python
