#include "completion.h"

#include <asio/any_completion_handler.hpp>
#include <asio/any_io_executor.hpp>
#include <asio/associated_cancellation_slot.hpp>
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/execution_context.hpp>
#include <asio/post.hpp>
#include <asio/use_awaitable.hpp>

#include <mutex>
#include <unordered_set>
#include <utility>

// ThreadSanitizer cannot see Rust's locks, so it is told that a start comes before its wake. These
// are null unless the program is linked with it.
extern "C" __attribute__((weak)) void __tsan_release(void* address);
extern "C" __attribute__((weak)) void __tsan_acquire(void* address);

namespace neograph_pg_bridge {
namespace {

class Waiter;

/// The coroutines that wait on one execution context. When it shuts down they are destroyed, and
/// none is posted to afterwards.
class Waiters : public asio::execution_context::service {
public:
    using key_type = Waiters;
    static inline asio::execution_context::id id;

    explicit Waiters(asio::execution_context& context) : service(context) {}

    void add(std::shared_ptr<Waiter> waiter) {
        const std::lock_guard lock(mutex_);
        waiters_.insert(std::move(waiter));
    }

    void remove(const std::shared_ptr<Waiter>& waiter) {
        const std::lock_guard lock(mutex_);
        waiters_.erase(waiter);
    }

private:
    void shutdown() override;

    std::mutex mutex_;
    std::unordered_set<std::shared_ptr<Waiter>> waiters_;
};

/// One suspended coroutine. Rust may hold this for longer than the context lives, so the handler
/// and the executor are taken out on the context's side, by `resume` or `abandon`.
class Waiter final : public Waker, public std::enable_shared_from_this<Waiter> {
public:
    using Handler = asio::any_completion_handler<void()>;

    Waiter(SharedOperation operation, Handler handler, const asio::any_io_executor& executor)
        : operation_(std::move(operation)),
          waiters_(asio::use_service<Waiters>(asio::query(executor, asio::execution::context))),
          handler_(std::move(handler)),
          executor_(asio::prefer(executor, asio::execution::outstanding_work.tracked)) {}

    void start() {
        waiters_.add(shared_from_this());
        if (__tsan_release) __tsan_release(this);
        (*operation_)->start(shared_from_this());
    }

    void wake() const noexcept override {
        if (__tsan_acquire) __tsan_acquire(const_cast<Waiter*>(this));
        // Held over the post: the coroutine could otherwise finish, and its owner destroy the
        // context, while the post is still using it.
        const std::lock_guard lock(mutex_);
        if (!executor_) return;
        auto self = std::const_pointer_cast<Waiter>(shared_from_this());
        asio::post(executor_, [self = std::move(self)] { self->resume(); });
    }

    void abandon() {
        const auto taken = take();
        (*operation_)->cancel();
    }

private:
    std::pair<asio::any_io_executor, Handler> take() {
        const std::lock_guard lock(mutex_);
        return {std::exchange(executor_, nullptr), std::move(handler_)};
    }

    void resume() {
        auto [executor, handler] = take();
        if (!handler) return;
        waiters_.remove(shared_from_this());
        std::move(handler)();
    }

    const SharedOperation operation_;
    Waiters& waiters_;
    mutable std::mutex mutex_;
    Handler handler_;
    asio::any_io_executor executor_;
};

void Waiters::shutdown() {
    std::unique_lock lock(mutex_);
    const auto waiters = std::exchange(waiters_, {});
    lock.unlock();
    for (const auto& waiter : waiters) waiter->abandon();
}

struct Start {
    template <typename Handler>
    void operator()(Handler handler, SharedOperation operation) const {
        const asio::any_io_executor executor = asio::get_associated_executor(handler);
        // Erased first: any_completion_handler takes over the slot, and offers one of its own.
        Waiter::Handler erased(std::move(handler));
        // Any kind of cancellation stops the statement, as in NeoGraph's own store. The slot is
        // cleared by the coroutine when it resumes.
        if (auto slot = asio::get_associated_cancellation_slot(erased); slot.is_connected()) {
            slot.assign([operation](asio::cancellation_type) { (*operation)->cancel(); });
        }
        std::make_shared<Waiter>(std::move(operation), std::move(erased), executor)->start();
    }
};

}  // namespace

asio::awaitable<void> completion(SharedOperation operation) {
    return asio::async_initiate<const asio::use_awaitable_t<>, void()>(Start{}, asio::use_awaitable,
                                                                       std::move(operation));
}

}  // namespace neograph_pg_bridge
