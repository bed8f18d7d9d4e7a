// The two ways of waiting for an operation and reading its reply.
#pragma once

#include "completion.h"

#include <concepts>
#include <exception>
#include <functional>
#include <type_traits>

namespace neograph_pg_bridge {

/// `Options::check_signals`, which may be empty.
using SignalCheck = std::function<void()>;

/// Runs `operation` to its end, unless `check` throws first.
void block(const Operation& operation, const SignalCheck& check);

/// The same, for a coroutine.
asio::awaitable<void> completion(SharedOperation operation, SignalCheck check);

struct Waiting {
    /// What `Read` makes of an operation that has ended.
    template <typename Read>
    using Result = std::invoke_result_t<Read, const Operation&>;

    SignalCheck check_signals;
    /// The Python module puts one here that releases the GIL.
    decltype(&block) blocker = block;

    template <typename Read>
    Result<Read> wait(rust::Box<Operation> operation, Read read) const {
        blocker(*operation, check_signals);
        return read(*operation);
    }

    template <typename Read>
    asio::awaitable<Result<Read>> await(rust::Box<Operation> operation, Read read) const {
        return finish(std::make_shared<const rust::Box<Operation>>(std::move(operation)), nullptr,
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
    static asio::awaitable<Result<Read>> finish(SharedOperation operation,
                                                std::exception_ptr refusal, SignalCheck check,
                                                Read read) {
        if (refusal) std::rethrow_exception(refusal);
        auto ended = completion(operation, std::move(check));
        co_await std::move(ended);
        co_return read(**operation);
    }
};

}  // namespace neograph_pg_bridge
