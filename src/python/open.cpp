// Opening a store from Python.
#include "store.h"

#include <future>
#include <thread>

namespace neograph_pg_python {
namespace {

/// A Python callable that any thread may hold, and let go of last.
std::shared_ptr<py::object> shared(py::object callable) {
    return {new py::object(std::move(callable)), [](py::object* held) {
                if (const WithGil gil; gil) delete held;
            }};
}

auto password_from(py::object callable) {
    return [callable = shared(callable)](const Base::Login& login) {
        const WithGil gil;
        if (!gil) throw std::runtime_error("the interpreter is exiting");
        try {
            const auto arguments = py::make_tuple(login.host, login.port, login.user);
            return gil.call_unawaited(*callable, arguments).cast<std::string>();
        } catch (const py::error_already_set& error) {
            // Without the traceback, whose lines of source could hold a secret.
            throw std::runtime_error(
                py::str("{}: {}").format(error.type().attr("__name__"), error.value()));
        }
    };
}

auto observer_from(py::object callable) {
    return [callable = shared(callable)](const Base::CallReport& call) {
        const WithGil gil;
        if (!gil) return;
        try {
            (*callable)(call.operation, call.thread_id, call.waiting.count(),
                        call.on_server.count(), call.bytes, call.outcome);
        } catch (py::error_already_set& error) {
            // Ctrl-C can land in the hook when the main thread runs it, and must not be lost.
            if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
            error.discard_as_unraisable("neograph_pg's on_call");
        }
    };
}

Base::Options options_of(const py::dict& settings) {
    Base::Options options;
    const auto take = [&]<typename T>(const char* name, T& option) {
        option = settings[name].cast<T>();
    };
    take("pool_size", options.pool_size);
    take("cache_bytes", options.cache_bytes);
    take("max_queued_bytes", options.max_queued_bytes);
    take("keys", options.keys);
    take("accept_plain", options.accept_plain);
    options.durability = static_cast<Base::Durability>(settings["durability"].cast<int>());
    options.storage = static_cast<Base::Storage>(settings["storage"].cast<int>());
    options.timeout = std::chrono::milliseconds(settings["timeout"].cast<std::int64_t>());
    if (!settings["password"].is_none()) options.password = password_from(settings["password"]);
    if (!settings["on_call"].is_none()) options.on_call = observer_from(settings["on_call"]);
    options.check_signals = check_signals;
    return options;
}

}  // namespace

std::shared_ptr<Store> open_store(const std::string& conninfo, const py::dict& settings) {
    // Opening cannot be cancelled, so it gets a thread that an interrupted caller can leave behind.
    std::packaged_task open([conninfo, options = options_of(settings)] {
        return std::make_shared<Store>(conninfo, options);
    });
    const WithoutGil released;
    auto opened = open.get_future();
    std::thread opener(std::move(open));
    try {
        while (opened.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
            check_signals();
        }
    } catch (...) {
        opener.detach();
        throw;
    }
    opener.join();
    return opened.get();
}

}  // namespace neograph_pg_python
