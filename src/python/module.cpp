// neograph_pg._native. The package checks the arguments and gives the results their classes, so
// this only passes their JSON to and from the bridge. _native.pyi describes each method.
#include "memory_class.h"
#include "operation.h"
#include "store.h"

namespace neograph_pg_python {
namespace {

/// Makes `PostgresCheckpointError` arrive as `neograph_pg.CheckpointError`, from the engine too.
void translate_errors() {
    // Never released: errors can be translated until the interpreter is gone.
    static const py::handle type =
        py::object(py::module_::import("neograph_pg._errors").attr("CheckpointError")).release();
    py::register_exception_translator([](std::exception_ptr thrown) {
        try {
            if (thrown) std::rethrow_exception(thrown);
        } catch (const graph::PostgresCheckpointError& error) {
            py::object sqlstate = py::none();
            if (!error.sqlstate().empty()) sqlstate = py::str(error.sqlstate());
            PyErr_SetObject(type.ptr(), type(error.what(), error.kind_name(), sqlstate).ptr());
        }
    });
}

Operation request(Store& store, const std::string& method, const std::string& arguments,
                  std::optional<int> socket) {
    const std::shared_ptr<bridge::Stream> stream =
        socket ? std::make_shared<Socket>(*socket) : nullptr;
    return Operation(store.handle().request(method, bridge::bytes(arguments), stream));
}

std::string take_json(const Operation& ended) {
    bridge::read_nothing(ended.get());
    return std::string(ended.get().take_json());
}

/// Python's own `json` stops short of the store's nesting limit, so it reads only the scalars.
py::object python_value(const neograph::json& value, const py::object& loads) {
    if (!value.is_object() && !value.is_array()) return loads(value.dump());
    py::object out = value.is_object() ? py::object(py::dict()) : py::list();
    for (auto it = value.begin(), end = value.end(); it != end; ++it) {
        const py::object member = python_value(it.value(), loads);
        if (value.is_object()) out[py::str(it.key())] = member;
        if (value.is_array()) out.attr("append")(member);
    }
    return out;
}

py::object stored_value(const std::string& text, const std::string& owner) {
    return python_value(bridge::parse(text, owner), py::module_::import("json").attr("loads"));
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    watch_for_exit();
    translate_errors();
    using Released = py::call_guard<WithoutGil>;
    module.def("stored_value", stored_value);
    py::class_<Claim>(module, "Claim")
        .def("describe", [](Claim& it) { return std::string(it.get().describe()); })
        .def("accept", [](Claim& it) { it.get().accept(); })
        .def("retry", [](Claim& it, std::int64_t ms) { return Operation(it.get().retry(ms)); })
        .def("check", [](Claim& it) { return Operation(it.get().check()); })
        .def("release", [](Claim& it) { return Operation(it.get().release()); });
    py::class_<Operation>(module, "Operation")
        .def("wait", [](Operation& it) { block_without_gil(it.get(), check_signals); })
        .def("start", &Operation::start, Released())
        .def(
            "cancel", [](Operation& it) { it.get().cancel(); }, Released())
        .def("close", [](Operation& it) { it.drop(); })
        .def("check", [](Operation& it) { bridge::read_nothing(it.get()); })
        .def("take_json", take_json)
        .def("take_claim", [](Operation& it) { return Claim(bridge::read_claim(it.get())); });
    py::class_<Store, graph::CheckpointStore, std::shared_ptr<Store>>(module, "Store")
        .def(py::init(&open_store))
        .def("_request", request)
        .def("_pool_size", &Store::pool_size)
        .def("_close", &Store::close, Released());
    define_memory(module);
}

}  // namespace neograph_pg_python
