// The private part of `PostgresMemory`.
#pragma once

#include "arguments.h"
#include "impl.h"

namespace neograph::graph {
inline namespace pg_v1 {

struct __attribute__((visibility("hidden"))) PostgresMemory::Impl : bridge::Waiting {
    rust::Box<bridge::Handle> handle;

    json ask(const char* method, std::initializer_list<bridge::Argument> arguments) const {
        return wait(bridge::request(*handle, method, arguments), bridge::read_json);
    }
};

}  // namespace pg_v1
}  // namespace neograph::graph
