#include "trial.h"

#include <neograph/graph/postgres_checkpoint.h>

#include <algorithm>

#include "support/original.h"

namespace bench {

using neograph::json;
using neograph::graph::PostgresCheckpointStore;

bool is_peer(Subject subject) { return std::ranges::count(peers, subject) > 0; }

std::string name_of(Subject subject) {
    static const char* const names[] = {
        "0.12.1",    "default",      "compact", "encrypted", "durable checkpoints",
        "LangGraph", "DeltaChannel", "0.16.0"};
    return names[static_cast<int>(subject)];
}

Store Trial::open(const std::string& through) const {
    if (subject == Subject::Original) return support::open_original(through);
    PostgresCheckpointStore::Options options;
    if (subject == Subject::Compact) options.storage = PostgresCheckpointStore::Storage::Compact;
    if (subject == Subject::Encrypted) options.keys = {std::string(32, 'k')};
    if (subject == Subject::DurableCheckpoints) {
        options.durability = PostgresCheckpointStore::Durability::Checkpoints;
    }
    return std::make_shared<PostgresCheckpointStore>(through, options);
}

void Trial::delegate(const std::string& work, json request) {
    request["work"] = work;
    request["peer"] = name_of(subject);
    request["conninfo"] = conninfo;
    request["quick_conninfo"] = quick_conninfo;
    request["wanted"] = json(std::vector<std::string>(wanted.begin(), wanted.end()));
    for (const auto& [metric, values] : peer->ask(request).items()) {
        for (const auto& value : values) record(metric, value.get<double>());
    }
}

void check(bool correct, const char* what) {
    if (!correct) throw std::runtime_error(std::string("wrong result from ") + what);
}

}  // namespace bench
