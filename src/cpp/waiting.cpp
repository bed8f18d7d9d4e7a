// Waiting for an operation so that `Options::check_signals` can interrupt it.
#include "waiting.h"

#include <asio/steady_timer.hpp>
#include <asio/this_coro.hpp>

#include <unistd.h>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>

namespace neograph_pg_bridge {
namespace {

using Clock = std::chrono::steady_clock;

/// Shorter than a person notices after pressing Ctrl-C.
constexpr std::chrono::milliseconds kInterval{50};

/// Waking a thread takes some tens of microseconds, which is a tenth or more of a call this short.
constexpr std::chrono::microseconds kShortCall{500};

bool on_main_thread() { return gettid() == getpid(); }

struct Latch final : Waker {
    void wake() const noexcept override { ended.set_value(); }

    mutable std::promise<void> ended;
};

/// Runs the check on a coroutine's executor for as long as it lives.
class Ticker : public std::enable_shared_from_this<Ticker> {
public:
    Ticker(const asio::any_io_executor& executor, SharedOperation operation, SignalCheck check)
        : timer_(executor), operation_(std::move(operation)), check_(std::move(check)) {}

    void arm() {
        timer_.expires_after(kInterval);
        timer_.async_wait([weak = weak_from_this()](const asio::error_code& error) {
            if (const auto self = weak.lock(); self && !error) self->tick();
        });
    }

    void throw_if_interrupted() {
        const std::lock_guard lock(mutex_);
        if (interruption_) std::rethrow_exception(interruption_);
    }

private:
    void tick() {
        const std::lock_guard lock(mutex_);
        try {
            if (on_main_thread()) check_();
            arm();
        } catch (...) {
            interruption_ = std::current_exception();
            (*operation_)->cancel();
        }
    }

    asio::steady_timer timer_;
    const SharedOperation operation_;
    const SignalCheck check_;
    std::mutex mutex_;
    std::exception_ptr interruption_;
};

asio::awaitable<void> checked_completion(SharedOperation operation, SignalCheck check) {
    const auto executor = co_await asio::this_coro::executor;
    const auto ticker = std::make_shared<Ticker>(executor, operation, std::move(check));
    ticker->arm();
    co_await completion(operation);
    ticker->throw_if_interrupted();
}

}  // namespace

void block(const Operation& operation, const SignalCheck& check) {
    if (!check || !on_main_thread()) return operation.wait();
    const auto latch = std::make_shared<Latch>();
    const auto ended = latch->ended.get_future();
    const auto soon = Clock::now() + kShortCall;
    operation.start(latch);
    // While calls are short, this thread stays awake for the answer and lets any other run. With a
    // distant server none is, and it sleeps at once.
    static bool was_short = false;
    while (was_short && Clock::now() < soon &&
           ended.wait_for(std::chrono::seconds{0}) == std::future_status::timeout) {
        std::this_thread::yield();
    }
    try {
        while (ended.wait_for(kInterval) == std::future_status::timeout) check();
        was_short = Clock::now() < soon;
    } catch (...) {
        operation.cancel();
        throw;
    }
}

asio::awaitable<void> completion(SharedOperation operation, SignalCheck check) {
    if (!check || !on_main_thread()) return completion(std::move(operation));
    return checked_completion(std::move(operation), std::move(check));
}

}  // namespace neograph_pg_bridge
