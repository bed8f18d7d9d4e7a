// The bridge's operations and claims as Python holds them.
#pragma once

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <system_error>

#include "gil.h"
#include "impl.h"

namespace neograph_pg_python {

namespace bridge = neograph_pg_bridge;

/// Becomes readable when an operation ends. Rust rings it without taking the GIL.
struct Bell final : bridge::Waker {
    Bell() {
        if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
    }
    ~Bell() override { close(descriptor); }

    void wake() const noexcept override { eventfd_write(descriptor, 1); }

    const int descriptor = eventfd(0, EFD_CLOEXEC);
};

/// The store's end of the socket pair through which the package passes an export or an import.
struct Socket final : bridge::Stream {
    explicit Socket(int owned) : descriptor(owned) {}
    ~Socket() override {
        // Closing alone would not end the stream if a forked child has a copy of the descriptor.
        shutdown(descriptor, SHUT_RDWR);
        close(descriptor);
    }

    rust::isize read(rust::Slice<std::uint8_t> into) const noexcept override {
        return TEMP_FAILURE_RETRY(recv(descriptor, into.data(), into.size(), 0));
    }

    bool write(rust::Slice<const std::uint8_t> lines) const noexcept override {
        for (std::size_t done = 0; done < lines.size();) {
            const auto sent = TEMP_FAILURE_RETRY(
                send(descriptor, lines.data() + done, lines.size() - done, MSG_NOSIGNAL));
            if (sent < 0) return false;
            done += sent;
        }
        return true;
    }

    const int descriptor;
};

/// A Rust object that is dropped without the GIL. Dropping a claim or a store waits for the
/// store's threads, which need the GIL to run `on_call`.
template <typename Object>
class Owned {
public:
    explicit Owned(rust::Box<Object> box) : box_(std::move(box)) {}
    Owned(Owned&& other) noexcept : box_(std::exchange(other.box_, std::nullopt)) {}
    ~Owned() { drop(); }

    const Object& get() const { return *box_.value(); }

    void drop() {
        const WithoutGil released;
        box_.reset();
    }

private:
    std::optional<rust::Box<Object>> box_;
};

using Claim = Owned<bridge::ClaimHandle>;

struct Operation : Owned<bridge::Operation> {
    using Owned::Owned;

    /// Starts it. Returns a descriptor that becomes readable at its end, and lasts as long as this.
    int start() {
        bell = std::make_shared<Bell>();
        get().start(bell);
        return bell->descriptor;
    }

    std::shared_ptr<Bell> bell;
};

}  // namespace neograph_pg_python
