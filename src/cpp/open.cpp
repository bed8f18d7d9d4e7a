// Opening the Rust store with the application's options and callbacks.
#include "convert.h"

#include <algorithm>

namespace neograph_pg_bridge {
namespace {

Layout layout(Store::Storage storage) {
    if (storage == Store::Storage::Encrypted) return Layout::Encrypted;
    return storage == Store::Storage::Compact ? Layout::Compact : Layout::Compatible;
}

class Callbacks final : public Hooks {
public:
    explicit Callbacks(const Store::Options& options)
        : password_(options.password), on_call_(options.on_call) {}

    bool password(rust::Str host, std::uint16_t port, rust::Str user,
                  rust::Vec<std::uint8_t>& out) const noexcept override {
        const auto put = [&](std::string_view text) {
            std::copy(text.begin(), text.end(), std::back_inserter(out));
        };
        try {
            put(password_({std::string(host), port, std::string(user)}));
            return true;
        } catch (const std::exception& error) {
            put(error.what());
        } catch (...) {
            put("it threw something that is not a std::exception");
        }
        return false;
    }

    void observe(const ReportOut& report) const noexcept override {
        try {
            on_call_({
                .operation = {report.operation.data(), report.operation.size()},
                .thread_id = {report.thread_id.data(), report.thread_id.size()},
                .waiting = std::chrono::microseconds(report.waiting_micros),
                .on_server = std::chrono::microseconds(report.on_server_micros),
                .bytes = report.bytes,
                .outcome = outcome_name(report.outcome),
            });
        } catch (...) {
            // Monitoring must not fail a call.
        }
    }

private:
    const decltype(Store::Options::password) password_;
    const decltype(Store::Options::on_call) on_call_;
};

}  // namespace

rust::Box<Handle> open(const std::string& conninfo, const Store::Options& options) {
    const Settings settings{
        .pool_size = options.pool_size,
        .storage = layout(options.storage),
        .only_checkpoints_durable = options.durability == Store::Durability::Checkpoints,
        .keys = names(options.keys),
        .accept_plain = options.accept_plain,
        .timeout_ms = options.timeout.count(),
        .cache_bytes = options.cache_bytes,
        .max_queued_bytes = options.max_queued_bytes,
        .has_password = bool(options.password),
        .has_observer = bool(options.on_call),
    };
    auto handle = open(bytes(conninfo), settings, std::make_shared<Callbacks>(options));
    const Failure failure = handle->failure();
    if (failure.kind == Kind::InvalidInput)
        throw std::invalid_argument(std::string(failure.message));
    check(failure);
    return handle;
}

}  // namespace neograph_pg_bridge
