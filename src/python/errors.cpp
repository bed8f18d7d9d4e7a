// The store's exception as Python's.
#include "store.h"

namespace neograph_pg_python {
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

}  // namespace neograph_pg_python
