// What every test starts from: a database of its own, and ways to make and compare checkpoints.
#pragma once

#include <gtest/gtest.h>
#include <neograph/graph/postgres_checkpoint.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "support/database.h"

namespace tests {

using namespace std::chrono_literals;
using neograph::json;
using neograph::graph::Checkpoint;
using neograph::graph::CheckpointPhase;
using neograph::graph::CheckpointStore;
using neograph::graph::PendingWrite;
using Store = neograph::graph::PostgresCheckpointStore;
using Error = neograph::graph::PostgresCheckpointError;
using Kind = Error::Kind;
using Storage = Store::Storage;

/// The value of an environment variable that scripts/test sets.
std::string setting(const char* name);

class StoreTest : public testing::Test {
protected:
    std::shared_ptr<Store> open(const Store::Options& options = {.pool_size = 2}) {
        return std::make_shared<Store>(database.conninfo(), options);
    }

    /// Makes every statement on the store's tables wait, until `unblock`.
    void block();
    void unblock() { sql.run("COMMIT"); }
    /// Whether a statement is waiting for a lock.
    bool blocked();

    /// Runs a shell command that must succeed, with DATABASE_URL set. Gives all that it printed.
    std::string run_program(const std::string& command);

    support::ScratchDatabase database{setting("NEOGRAPH_TEST_POSTGRES_URL")};
    support::Sql sql{database.conninfo()};
};

/// Runs once for each storage mode. `reader` has nothing cached of what `writer` saves.
class EachStorage : public StoreTest, public testing::WithParamInterface<Storage> {
protected:
    std::shared_ptr<Store> writer = open({.pool_size = 2, .storage = GetParam()});
    std::shared_ptr<Store> reader = open();
};

#define FOR_EACH_STORAGE(Suite)                                          \
    class Suite : public EachStorage {};                                 \
    INSTANTIATE_TEST_SUITE_P(                                            \
        , Suite, testing::Values(Storage::Compatible, Storage::Compact), \
        [](const auto& run) { return run.param == Storage::Compact ? "Compact" : "Compatible"; })

struct Channel {
    std::uint64_t version;
    json value;
};

/// A checkpoint as the engine makes it, with a later timestamp than any before it.
Checkpoint checkpoint(const std::string& thread_id, const std::map<std::string, Channel>& channels);

/// The checkpoint after `parent`, in which `channel` has `value` under the next version.
Checkpoint child_of(const Checkpoint& parent, const std::string& channel, const json& value);

/// The first checkpoint of a conversation, and the one after `parent` with one more message.
Checkpoint start_chat(const std::string& thread_id);
Checkpoint add_turn(const Checkpoint& parent, const std::string& text = "a turn");

PendingWrite pending_write(const std::string& task_id, const json& value = json(1));

/// Every field as text, so that equal descriptions mean equal bytes.
std::string describe(const std::optional<Checkpoint>& checkpoint);
std::string describe(const PendingWrite& write);

template <typename Item>
std::vector<std::string> describe(const std::vector<Item>& items) {
    std::vector<std::string> descriptions;
    for (const Item& item : items) descriptions.push_back(describe(item));
    return descriptions;
}

/// The id and each channel's value by name, which is as much as NeoGraph's own stores keep.
std::map<std::string, std::string> values_of(const std::optional<Checkpoint>& checkpoint);

/// Whether `call` throws an error of that kind whose message has `words` in it.
testing::AssertionResult fails_with(Kind kind, const std::string& words,
                                    const std::function<void()>& call);

/// Polls `condition`, for as long as a loaded machine could need.
bool eventually(const std::function<bool()>& condition);

}  // namespace tests
