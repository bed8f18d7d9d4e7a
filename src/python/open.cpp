// Opening a store from Python.
#include "store.h"

#include <future>
#include <thread>

namespace neograph_pg_python {
namespace {

Base::Options options_of(const py::dict& settings) {
    Base::Options options;
    const auto take = [&]<typename T>(const char* name, T& option) {
        option = settings[name].cast<T>();
    };
    take("pool_size", options.pool_size);
    take("cache_bytes", options.cache_bytes);
    take("max_queued_bytes", options.max_queued_bytes);
    options.storage = static_cast<Base::Storage>(settings["storage"].cast<int>());
    options.timeout = std::chrono::milliseconds(settings["timeout"].cast<std::int64_t>());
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
