// How Rust tells C++ that an operation has ended. It needs neither asio nor the host.
#pragma once

namespace neograph_pg_bridge {

class Waker {
public:
    virtual ~Waker() = default;

    /// Called once, from any thread.
    virtual void wake() const noexcept = 0;
};

}  // namespace neograph_pg_bridge
