#include "gil.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>
#include <atomic>

namespace neograph_pg_python {
namespace {

std::atomic<bool> exiting{false};
/// How many `WithGil` exist, and how many of those are on this thread.
std::atomic<int> visitors{0};
thread_local int own_visits = 0;

/// `PyGILState_Check` says yes to every thread once the interpreter is gone.
bool holds_gil() {
    const PyThreadState* running = pybind11::detail::get_thread_state_unchecked();
    return running && running == PyGILState_GetThisThreadState();
}

/// Python ends a thread that asks for the GIL during its exit by unwinding it, which through C++
/// and Rust frames would abort the process. So such a thread sleeps until the process is gone.
[[noreturn]] void sleep_for_good() {
    for (;;) pause();
}

void enter() {
    ++own_visits;
    ++visitors;
}

void leave() {
    --own_visits;
    if (--visitors == 0) visitors.notify_all();
}

/// Runs before the interpreter is taken apart, and lets callbacks that have begun finish.
void stop_callbacks() {
    exiting = true;
    const WithoutGil released;
    while (const int count = visitors.load()) visitors.wait(count);
}

}  // namespace

WithoutGil::WithoutGil() : state_(holds_gil() ? PyEval_SaveThread() : nullptr) {}

WithoutGil::~WithoutGil() {
    try {
        if (state_) PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
        sleep_for_good();
    }
}

WithGil::WithGil() {
    enter();
    held_ = !exiting;
    if (held_) state_ = PyGILState_Ensure();
}

WithGil::~WithGil() {
    if (held_) PyGILState_Release(state_);
    leave();
}

pybind11::object WithGil::call_unawaited(pybind11::handle function,
                                         const pybind11::tuple& arguments) const {
    leave();
    PyObject* result = nullptr;
    try {
        // Not through pybind11, whose temporaries would be freed without the GIL on the way here.
        result = PyObject_CallObject(function.ptr(), arguments.ptr());
    } catch (const abi::__forced_unwind&) {
        sleep_for_good();
    }
    if (exiting) {
        PyEval_SaveThread();
        sleep_for_good();
    }
    enter();
    if (!result) throw pybind11::error_already_set();
    return pybind11::reinterpret_steal<pybind11::object>(result);
}

void check_signals() {
    if (const WithGil gil; gil && PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

void watch_for_exit() {
    pybind11::module_::import("atexit").attr("register")(pybind11::cpp_function(stop_callbacks));
    // The other threads do not exist in a child.
    pthread_atfork(nullptr, nullptr, [] { visitors = own_visits; });
}

}  // namespace neograph_pg_python
