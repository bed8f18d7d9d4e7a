// Waiting for an operation so that `Options::check_signals` can interrupt it.
#pragma once

#include "completion.h"

#include <functional>

namespace neograph_pg_bridge {

using SignalCheck = std::function<void()>;

/// Runs `operation` to its end, unless `check` throws first.
void block(const Operation& operation, const SignalCheck& check);

/// The same, for a coroutine.
asio::awaitable<void> completion(SharedOperation operation, SignalCheck check);

}  // namespace neograph_pg_bridge
