// NeoGraph's own tests of `InMemoryStore`, run on the long-term memory. HostCases.cmake cuts them
// from the pinned release. Only the fixture is ours.
#include "fixture.h"

namespace host_memory {

using neograph::json;

/// `size` is the one method of `InMemoryStore` that the interface lacks.
struct CountedMemory : neograph::graph::PostgresMemory {
    using PostgresMemory::PostgresMemory;
    std::size_t size() const { return search({}, 1000).size(); }
};

class StoreTest : public tests::StoreTest {
protected:
    CountedMemory store{*open()};
};

#include "host_memory_cases.inc"

}  // namespace host_memory
