// Export and import, through the caller's stream.
#include "impl.h"

#include <istream>
#include <mutex>
#include <ostream>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

/// A stream that is lent to Rust, which after a cancellation may hold this for longer than the
/// loan.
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

    /// Throws what the stream threw, in place of the error that Rust made of it.
    Store::Transferred finish(const bridge::Operation& ended) const {
        const std::lock_guard lock(mutex_);
        if (thrown_) std::rethrow_exception(thrown_);
        return bridge::read_transferred(ended);
    }

    void end() { lend(nullptr, nullptr); }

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

/// The loan ends with the last copy of the reader, which is when the caller stops waiting.
std::function<Store::Transferred(const bridge::Operation&)> reader_of(std::shared_ptr<Loan> loan) {
    const std::shared_ptr<Loan> lasting(loan.get(), [loan](Loan*) { loan->end(); });
    return [lasting](const bridge::Operation& ended) { return lasting->finish(ended); };
}

bridge::SelectionIn selection(const Store::ExportOptions& options) {
    return {bridge::names(options.thread_ids), bridge::maybe(options.prefix)};
}

}  // namespace

Store::Transferred Store::export_threads(const ExportOptions& options, std::ostream& out) {
    const auto loan = std::make_shared<Loan>(out);
    return impl_->wait(impl_->handle->export_threads(selection(options), loan), reader_of(loan));
}

asio::awaitable<Store::Transferred> Store::export_threads_async(const ExportOptions& options,
                                                                std::ostream& out) {
    const auto loan = std::make_shared<Loan>(out);
    return impl_->await(impl_->handle->export_threads(selection(options), loan), reader_of(loan));
}

Store::Transferred Store::import_threads(std::istream& in) {
    const auto loan = std::make_shared<Loan>(in);
    return impl_->wait(impl_->handle->import_threads(loan), reader_of(loan));
}

asio::awaitable<Store::Transferred> Store::import_threads_async(std::istream& in) {
    const auto loan = std::make_shared<Loan>(in);
    return impl_->await(impl_->handle->import_threads(loan), reader_of(loan));
}

}  // namespace pg_v1
}  // namespace neograph::graph
