// Must not link: it is compiled against the host's class and linked with ours.
#include <neograph/graph/postgres_checkpoint.h>

int main(int, char** argv) { neograph::graph::PostgresCheckpointStore store(argv[1]); }
