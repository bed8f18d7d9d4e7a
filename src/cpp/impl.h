// The private part of the class: the Rust store, and the two ways of waiting for its operations.
#pragma once

#include <neograph/graph/postgres_checkpoint.h>

#include "completion.h"
#include "convert.h"
#include "signals.h"

#include <type_traits>

namespace neograph::graph {
inline namespace pg_v1 {

namespace bridge = neograph_pg_bridge;
using bridge::bytes;
using Store = PostgresCheckpointStore;

struct __attribute__((visibility("hidden"))) Store::Impl {
    using Operation = rust::Box<bridge::Operation>;

    /// What `Read` makes of an operation that has ended.
    template <typename Read>
    using Result = std::invoke_result_t<Read, const bridge::Operation&>;

    rust::Box<bridge::Handle> handle;
    std::size_t pool_size;
    bridge::SignalCheck check_signals;

    template <typename Read>
    Result<Read> wait(Operation operation, Read read) const {
        bridge::block(*operation, check_signals);
        return read(*operation);
    }

    template <typename Read>
    asio::awaitable<Result<Read>> await(Operation operation, Read read) const {
        return finish(std::make_shared<const Operation>(std::move(operation)), nullptr,
                      check_signals, std::move(read));
    }

    /// The arguments are converted at once, so the coroutine depends neither on them nor on the
    /// store. Nothing is sent, and nothing is thrown, until it is awaited.
    template <std::invocable Make, typename Read>
    asio::awaitable<Result<Read>> await(Make make, Read read) const {
        try {
            return await(make(), read);
        } catch (const std::exception&) {
            return finish(nullptr, std::current_exception(), nullptr, std::move(read));
        }
    }

private:
    template <typename Read>
    static asio::awaitable<Result<Read>> finish(bridge::SharedOperation operation,
                                                std::exception_ptr refusal,
                                                bridge::SignalCheck check, Read read) {
        if (refusal) std::rethrow_exception(refusal);
        auto ended = bridge::completion(operation, std::move(check));
        co_await std::move(ended);
        co_return read(**operation);
    }
};

}  // namespace pg_v1
}  // namespace neograph::graph
