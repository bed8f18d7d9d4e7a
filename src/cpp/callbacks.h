// How Rust calls C++, from any thread. It needs neither asio nor the host.
#pragma once

#include "rust/cxx.h"

namespace neograph_pg_bridge {

struct Decision;
struct JournalOut;
struct ReportOut;

class Waker {
public:
    virtual ~Waker() = default;

    /// Called once, when an operation has ended.
    virtual void wake() const noexcept = 0;
};

class Policy {
public:
    virtual ~Policy() = default;

    /// Fills in what a budget's journal becomes, or returns false to leave it as it is.
    virtual bool decide(const JournalOut& journal, Decision& decision) const noexcept = 0;
};

/// The application's callbacks.
class Hooks {
public:
    virtual ~Hooks() = default;

    /// Puts the password in `out`. Or it returns false, with the reason there.
    virtual bool password(rust::Str host, std::uint16_t port, rust::Str user,
                          rust::Vec<std::uint8_t>& out) const noexcept = 0;
    virtual void observe(const ReportOut& report) const noexcept = 0;
};

/// Where an export goes, or an import comes from.
class Stream {
public:
    virtual ~Stream() = default;

    /// Returns how many bytes it read: 0 at the end, and -1 on a failure.
    virtual rust::isize read(rust::Slice<std::uint8_t> into) const noexcept = 0;
    /// Writes and flushes them all, or returns false.
    virtual bool write(rust::Slice<const std::uint8_t> lines) const noexcept = 0;
};

}  // namespace neograph_pg_bridge
