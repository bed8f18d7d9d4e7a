#include "support/original.h"

#include <neograph/graph/postgres_checkpoint.h>

#ifdef NEOGRAPH_PG
#error "This file must see NeoGraph's own postgres_checkpoint.h"
#endif

namespace support {

using neograph::graph::PostgresCheckpointStore;

std::shared_ptr<neograph::graph::CheckpointStore> open_original(const std::string& conninfo) {
    return std::make_shared<PostgresCheckpointStore>(conninfo);
}

void drop_schema_with_original(const std::string& conninfo) {
    PostgresCheckpointStore(conninfo, 1).drop_schema();
}

}  // namespace support
