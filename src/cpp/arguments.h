// The arguments of the calls that cross the bridge as JSON. Their names are those of the Rust
// options; see src/bridge/request.rs.
#pragma once

#include "convert.h"

#include <algorithm>
#include <chrono>
#include <initializer_list>

namespace neograph_pg_bridge {

struct Argument {
    template <typename Value>
    Argument(const char* name, const Value& value) : name(name), value(json_of(value)) {}

    const char* name;
    neograph::json value;

private:
    template <typename Value>
    static neograph::json json_of(const Value& value) {
        return neograph::json(value);
    }

    template <typename Value>
    static neograph::json json_of(const std::optional<Value>& value) {
        return value ? json_of(*value) : neograph::json();
    }

    /// As Rust's `Duration`. A negative span becomes zero, which the store refuses or takes as
    /// none.
    static neograph::json json_of(std::chrono::milliseconds span) {
        const auto count = std::max<std::int64_t>(span.count(), 0);
        return {{"secs", count / 1000}, {"nanos", count % 1000 * 1'000'000}};
    }
};

/// The operation that calls `method`. Throws if an argument is not UTF-8.
inline rust::Box<Operation> request(const Handle& handle, const char* method,
                                    std::initializer_list<Argument> arguments = {},
                                    const std::shared_ptr<Stream>& stream = nullptr) {
    using Error = neograph::graph::PostgresCheckpointError;
    std::string members;
    for (const auto& [name, value] : arguments) {
        const std::string text = value.dump();
        if (text.empty())
            throw Error(Error::Kind::InvalidInput, name + std::string(" is not UTF-8"));
        members += (members.empty() ? "\"" : ",\"") + std::string(name) + "\":" + text;
    }
    return handle.request(method, bytes("{" + members + "}"), stream);
}

}  // namespace neograph_pg_bridge
