// The store's exception as Python's.
#include "store.h"

namespace neograph_pg_python {
namespace {

using Error = graph::PostgresCheckpointError;

const char* name_of(Error::Kind kind) {
    switch (kind) {
        case Error::Kind::InvalidInput:
            return "invalid_input";
        case Error::Kind::Config:
            return "config";
        case Error::Kind::Connection:
            return "connection";
        case Error::Kind::Timeout:
            return "timeout";
        case Error::Kind::OutcomeUnknown:
            return "outcome_unknown";
        case Error::Kind::Closed:
            return "closed";
        case Error::Kind::Overloaded:
            return "overloaded";
        case Error::Kind::Schema:
            return "schema";
        case Error::Kind::Corrupt:
            return "corrupt";
        case Error::Kind::Database:
            return "database";
        case Error::Kind::Internal:
            break;
    }
    return "internal";
}

}  // namespace

void translate_errors() {
    // Never released: errors can be translated until the interpreter is gone.
    static const py::handle type =
        py::object(py::module_::import("neograph_pg._errors").attr("CheckpointError")).release();
    py::register_exception_translator([](std::exception_ptr thrown) {
        try {
            if (thrown) std::rethrow_exception(thrown);
        } catch (const Error& error) {
            py::object sqlstate = py::none();
            if (!error.sqlstate().empty()) sqlstate = py::str(error.sqlstate());
            PyErr_SetObject(type.ptr(), type(error.what(), name_of(error.kind()), sqlstate).ptr());
        }
    });
}

}  // namespace neograph_pg_python
