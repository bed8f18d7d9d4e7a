// The private part of the class.
#pragma once

#include <neograph/graph/postgres_checkpoint.h>

#include "convert.h"
#include "waiting.h"

namespace neograph::graph {
inline namespace pg_v1 {

namespace bridge = neograph_pg_bridge;
using bridge::bytes;
using Store = PostgresCheckpointStore;

struct __attribute__((visibility("hidden"))) Store::Impl : bridge::Waiting {
    rust::Box<bridge::Handle> handle;
    std::size_t pool_size;
};

}  // namespace pg_v1
}  // namespace neograph::graph
