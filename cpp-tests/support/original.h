// NeoGraph's own libpq store. Its header has the same name as ours, so only original.cpp sees it.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <memory>
#include <string>

namespace support {

std::shared_ptr<neograph::graph::CheckpointStore> open_original(const std::string& conninfo);

void drop_schema_with_original(const std::string& conninfo);

}  // namespace support
