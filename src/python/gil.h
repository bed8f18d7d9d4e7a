// Leaving and entering the interpreter, in ways that are safe while it shuts down.
#pragma once

#include <pybind11/pybind11.h>

namespace neograph_pg_python {

/// Releases the GIL for as long as it lives, if this thread holds it.
class WithoutGil {
public:
    WithoutGil();
    ~WithoutGil();
    WithoutGil(const WithoutGil&) = delete;

private:
    PyThreadState* state_;
};

/// Holds the GIL on any thread, unless the interpreter has begun to exit. Then it is false.
class WithGil {
public:
    WithGil();
    ~WithGil();
    WithGil(const WithGil&) = delete;

    explicit operator bool() const { return held_; }

    /// Calls a function that may hang. The interpreter's exit waits for every other `WithGil` to
    /// end, but not for this call, which then never returns.
    pybind11::object call_unawaited(pybind11::handle function,
                                    const pybind11::tuple& arguments) const;

private:
    bool held_;
    PyGILState_STATE state_{};
};

/// Runs Python's signal handlers, and throws what they raise.
void check_signals();

/// Arranges that `WithGil` turns false when the interpreter exits.
void watch_for_exit();

}  // namespace neograph_pg_python
