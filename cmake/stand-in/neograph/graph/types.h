// Takes the place of NeoGraph's header of this name when 0.13 or later comes from PyPI. The real
// one needs SchemaProvider's headers, which are in no registry. `checkpoint.h` uses just these.
#pragma once

#include <neograph/json.h>

#include <memory>
#include <variant>

namespace sp {

struct Completion;
struct Failure;

namespace runtime {
using Result = std::shared_ptr<const std::variant<Completion, Failure>>;
}

}  // namespace sp

namespace neograph {

class UsageAccumulator {
public:
    struct AuthoritySnapshot;
};

}  // namespace neograph
