// The bridge's failures as exceptions.
#include "convert.h"

#include <asio/error.hpp>
#include <asio/system_error.hpp>

namespace neograph_pg_bridge {
namespace {

using Error = neograph::graph::PostgresCheckpointError;

Error::Kind public_kind(Kind kind) {
    switch (kind) {
        case Kind::InvalidInput:
            return Error::Kind::InvalidInput;
        case Kind::Config:
            return Error::Kind::Config;
        case Kind::Connection:
            return Error::Kind::Connection;
        case Kind::Timeout:
            return Error::Kind::Timeout;
        case Kind::OutcomeUnknown:
            return Error::Kind::OutcomeUnknown;
        case Kind::Closed:
            return Error::Kind::Closed;
        case Kind::Overloaded:
            return Error::Kind::Overloaded;
        case Kind::Schema:
            return Error::Kind::Schema;
        case Kind::Corrupt:
            return Error::Kind::Corrupt;
        case Kind::Database:
            return Error::Kind::Database;
        default:
            return Error::Kind::Internal;
    }
}

}  // namespace

void check(const Failure& failure) {
    if (failure.kind == Kind::None) return;
    if (failure.kind == Kind::Cancelled) throw asio::system_error(asio::error::operation_aborted);
    throw Error(public_kind(failure.kind), std::string(failure.message),
                std::string(failure.sqlstate));
}

}  // namespace neograph_pg_bridge
