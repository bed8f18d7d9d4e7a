// The bridge's failures as exceptions.
#include "convert.h"

#include <asio/error.hpp>
#include <asio/system_error.hpp>

namespace neograph_pg_bridge {
namespace {

using Error = neograph::graph::PostgresCheckpointError;

struct KindRow {
    Kind crossing;
    Error::Kind thrown;
    const char* name;
};

constexpr KindRow kKinds[] = {
    {Kind::Internal, Error::Kind::Internal, "internal"},
    {Kind::InvalidInput, Error::Kind::InvalidInput, "invalid_input"},
    {Kind::Config, Error::Kind::Config, "config"},
    {Kind::Connection, Error::Kind::Connection, "connection"},
    {Kind::Timeout, Error::Kind::Timeout, "timeout"},
    {Kind::OutcomeUnknown, Error::Kind::OutcomeUnknown, "outcome_unknown"},
    {Kind::Closed, Error::Kind::Closed, "closed"},
    {Kind::Overloaded, Error::Kind::Overloaded, "overloaded"},
    {Kind::Schema, Error::Kind::Schema, "schema"},
    {Kind::Corrupt, Error::Kind::Corrupt, "corrupt"},
    {Kind::Database, Error::Kind::Database, "database"},
    {Kind::Conflict, Error::Kind::Conflict, "conflict"},
    {Kind::Key, Error::Kind::Key, "key"},
};

template <typename Field>
const KindRow& row_with(Field KindRow::* field, Field value) {
    for (const KindRow& row : kKinds) {
        if (row.*field == value) return row;
    }
    return kKinds[0];
}

}  // namespace

void check(const Failure& failure) {
    if (failure.kind == Kind::None) return;
    if (failure.kind == Kind::Cancelled) throw asio::system_error(asio::error::operation_aborted);
    throw Error(row_with(&KindRow::crossing, failure.kind).thrown, std::string(failure.message),
                std::string(failure.sqlstate));
}

const char* outcome_name(Kind kind) {
    if (kind == Kind::None) return "ok";
    if (kind == Kind::Cancelled) return "cancelled";
    return row_with(&KindRow::crossing, kind).name;
}

}  // namespace neograph_pg_bridge

const char* neograph::graph::PostgresCheckpointError::kind_name() const noexcept {
    return neograph_pg_bridge::row_with(&neograph_pg_bridge::KindRow::thrown, kind_).name;
}
