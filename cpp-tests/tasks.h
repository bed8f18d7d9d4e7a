// Coroutines that a test drives from its own thread.
#pragma once

#include <asio/bind_cancellation_slot.hpp>
#include <asio/cancellation_signal.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/use_future.hpp>

#include "fixture.h"

namespace tests {

/// Runs a coroutine to its end, and returns or throws what it does.
template <typename Result>
Result finish(asio::awaitable<Result> call) {
    asio::io_context io;
    auto result = asio::co_spawn(io, std::move(call), asio::use_future);
    io.run();
    return result.get();
}

template <typename Result>
asio::awaitable<void> discard(asio::awaitable<Result> call) {
    co_await std::move(call);
}

/// A started coroutine. It must outlive its `io_context`'s last handler.
class Task {
public:
    Task(const asio::any_io_executor& executor, asio::awaitable<void> call) {
        asio::co_spawn(
            executor, std::move(call),
            asio::bind_cancellation_slot(signal_.slot(), [this](std::exception_ptr error) {
                error_ = error;
                done_ = true;
            }));
    }

    void cancel() { signal_.emit(asio::cancellation_type::terminal); }
    bool done() const { return done_; }

    /// Throws what the coroutine threw.
    void get() const {
        if (!done_) throw std::logic_error("the coroutine has not finished");
        if (error_) std::rethrow_exception(error_);
    }

    bool aborted() const {
        try {
            get();
        } catch (const asio::system_error& error) {
            return error.code() == asio::error::operation_aborted;
        }
        return false;
    }

private:
    asio::cancellation_signal signal_;
    std::exception_ptr error_;
    bool done_ = false;
};

/// Runs the handlers that are ready, never waiting in one, until `condition` holds.
inline bool poll_until(asio::io_context& io, const std::function<bool()>& condition) {
    return eventually([&] {
        io.restart();
        io.poll();
        return condition();
    });
}

/// Makes one call of each coroutine method.
struct EveryCall {
    Checkpoint saved = start_chat("thread");
    PendingWrite write = pending_write("task");
    Store::PruneOptions prune{.keep_last = 1};
    Store::ExpireOptions expire{.idle = 1h};
    Store::ThreadQuery threads;
    Store::HistoryQuery history{.thread_id = "thread"};

    std::map<std::string, asio::awaitable<void>> on(Store& store) const {
        const std::string& thread = saved.thread_id;
        std::map<std::string, asio::awaitable<void>> calls;
        calls["save"] = store.save_async(saved);
        calls["load_latest"] = discard(store.load_latest_async(thread));
        calls["load_by_id"] = discard(store.load_by_id_async(saved.id));
        calls["list"] = discard(store.list_async(thread));
        calls["delete_thread"] = store.delete_thread_async(thread);
        calls["put_writes"] = store.put_writes_async(thread, saved.id, write);
        calls["get_writes"] = discard(store.get_writes_async(thread, saved.id));
        calls["clear_writes"] = store.clear_writes_async(thread, saved.id);
        calls["prune"] = discard(store.prune_async(prune));
        calls["expire"] = discard(store.expire_async(expire));
        calls["threads"] = discard(store.threads_async(threads));
        calls["history"] = discard(store.history_async(history));
        return calls;
    }
};

}  // namespace tests
