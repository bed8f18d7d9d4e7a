// Waiting for an operation in a coroutine.
#pragma once

#include "neograph-pg/src/bridge/ffi.rs.h"

#include <asio/awaitable.hpp>

#include <memory>

namespace neograph_pg_bridge {

using SharedOperation = std::shared_ptr<const rust::Box<Operation>>;

/// Starts `operation`, and resumes on the caller's executor when it has ended. Cancelling the
/// coroutine, or destroying its execution context, cancels the operation.
asio::awaitable<void> completion(SharedOperation operation);

}  // namespace neograph_pg_bridge
