// Export and import, through the caller's stream.
#include "arguments.h"
#include "impl.h"

#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>
#include <asio/this_coro.hpp>
#include <asio/use_awaitable.hpp>

#include <istream>
#include <mutex>
#include <ostream>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

/// A stream that is lent to Rust. After a cancellation or `close`, Rust may hold this for longer
/// than the loan lasts, and one of its threads may still be blocked in the stream.
class Loan final : public bridge::Stream {
public:
    explicit Loan(std::istream& in) { lend(&in, nullptr); }
    explicit Loan(std::ostream& out) { lend(nullptr, &out); }

    rust::isize read(rust::Slice<std::uint8_t> into) const noexcept override {
        return guarded([&]() -> rust::isize {
            if (!in_ || in_->fail()) return -1;
            // From the buffer, since the stream counts a short read as a failure, and may throw.
            return in_->rdbuf()->sgetn(reinterpret_cast<char*>(into.data()), std::ssize(into));
        });
    }

    bool write(rust::Slice<const std::uint8_t> lines) const noexcept override {
        const auto* text = reinterpret_cast<const char*>(lines.data());
        return guarded([&] {
                   return out_ && out_->write(text, std::ssize(lines)).flush() ? 0 : -1;
               }) == 0;
    }

    /// Throws what the stream threw, or else `failure`, which would only say that the stream
    /// failed.
    [[noreturn]] void rethrow(std::exception_ptr failure) const {
        const std::lock_guard lock(mutex_);
        std::rethrow_exception(thrown_ ? thrown_ : failure);
    }

    /// Takes the stream back, once any read or write of it has returned.
    void end() { lend(nullptr, nullptr); }

    /// Takes the stream back, unless it is being read or written.
    bool try_end() {
        const std::unique_lock lock(mutex_, std::try_to_lock);
        if (lock) in_ = nullptr, out_ = nullptr;
        return bool(lock);
    }

private:
    /// Locks at the start too, since ThreadSanitizer cannot see Rust hand this to another thread.
    void lend(std::istream* in, std::ostream* out) {
        const std::lock_guard lock(mutex_);
        in_ = in;
        out_ = out;
    }

    template <typename Use>
    rust::isize guarded(Use use) const {
        const std::lock_guard lock(mutex_);
        try {
            return use();
        } catch (...) {
            thrown_ = std::current_exception();
            return -1;
        }
    }

    std::istream* in_ = nullptr;
    std::ostream* out_ = nullptr;
    mutable std::mutex mutex_;
    mutable std::exception_ptr thrown_;
};

/// The caller's hold on a loan. The loan ends with it, which is when the caller stops waiting.
std::shared_ptr<Loan> hold(const std::shared_ptr<Loan>& loan) {
    return {loan.get(), [loan](Loan*) { loan->end(); }};
}

Store::Transferred read_transferred(const bridge::Operation& ended) {
    const json from = bridge::read_json(ended);
    const auto count = [&](const char* name) { return from.value(name, std::uint64_t{0}); };
    return {count("families"), count("checkpoints"), count("pending_writes"), count("unchanged"),
            count("items")};
}

Store::Transferred transfer(const bridge::Waiting& waiting, rust::Box<bridge::Operation> operation,
                            const std::shared_ptr<Loan>& held) {
    try {
        return waiting.wait(std::move(operation), read_transferred);
    } catch (const PostgresCheckpointError&) {
        held->rethrow(std::current_exception());
    }
}

asio::awaitable<Store::Transferred> transfer_async(asio::awaitable<Store::Transferred> call,
                                                   std::shared_ptr<Loan> held) {
    std::exception_ptr failure;
    try {
        co_return co_await std::move(call);
    } catch (...) {
        failure = std::current_exception();
    }
    // A stream that is stuck must be waited for even after a cancellation, since its owner may
    // destroy it next. That must not block the executor.
    const bool throws = co_await asio::this_coro::throw_if_cancelled();
    co_await asio::this_coro::throw_if_cancelled(false);
    asio::steady_timer timer(co_await asio::this_coro::executor);
    for (asio::error_code ignored; !held->try_end();) {
        timer.expires_after(std::chrono::milliseconds(10));
        co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
    }
    co_await asio::this_coro::throw_if_cancelled(throws);
    held->rethrow(failure);
}

auto exporting(const bridge::Handle& handle, const Store::ExportOptions& options,
               const std::shared_ptr<Loan>& loan) {
    return bridge::request(
        handle, "export_threads",
        {{"thread_ids", options.thread_ids}, {"prefix", options.prefix}, {"namespace", options.ns}},
        loan);
}

auto importing(const bridge::Handle& handle, const std::shared_ptr<Loan>& loan) {
    return bridge::request(handle, "import_threads", {}, loan);
}

}  // namespace

Store::Transferred Store::export_threads(const ExportOptions& options, std::ostream& out) {
    const auto loan = std::make_shared<Loan>(out);
    return transfer(*impl_, exporting(*impl_->handle, options, loan), hold(loan));
}

asio::awaitable<Store::Transferred> Store::export_threads_async(const ExportOptions& options,
                                                                std::ostream& out) {
    const auto loan = std::make_shared<Loan>(out);
    const auto make = [&] { return exporting(*impl_->handle, options, loan); };
    return transfer_async(impl_->await(make, read_transferred), hold(loan));
}

Store::Transferred Store::import_threads(std::istream& in) {
    const auto loan = std::make_shared<Loan>(in);
    return transfer(*impl_, importing(*impl_->handle, loan), hold(loan));
}

asio::awaitable<Store::Transferred> Store::import_threads_async(std::istream& in) {
    const auto loan = std::make_shared<Loan>(in);
    return transfer_async(impl_->await(importing(*impl_->handle, loan), read_transferred),
                          hold(loan));
}

}  // namespace pg_v1
}  // namespace neograph::graph
