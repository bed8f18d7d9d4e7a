// prune, expire, threads, history and stats, through the class.
#include <deque>

#include "tasks.h"

namespace tests {
namespace {

using Words = std::vector<std::string>;

template <typename Item>
Words column(const std::vector<Item>& items, std::string Item::* field) {
    Words words;
    for (const Item& item : items) words.push_back(item.*field);
    return words;
}

std::pair<int, int> counts(const Store::Removed& removed) {
    return {removed.threads, removed.checkpoints};
}

}  // namespace

/// Runs once with the sync methods, and once with their coroutine twins.
class Admin : public StoreTest, public testing::WithParamInterface<bool> {
protected:
    auto prune(const Store::PruneOptions& options) {
        return counts(GetParam() ? finish(store->prune_async(options)) : store->prune(options));
    }
    auto expire(const Store::ExpireOptions& options) {
        return counts(GetParam() ? finish(store->expire_async(options)) : store->expire(options));
    }
    auto threads(const Store::ThreadQuery& query) {
        return GetParam() ? finish(store->threads_async(query)) : store->threads(query);
    }
    auto history(const Store::HistoryQuery& query) {
        return GetParam() ? finish(store->history_async(query)) : store->history(query);
    }
    Words thread_ids(const Store::ThreadQuery& query = {}) {
        return column(threads(query), &Store::ThreadInfo::thread_id);
    }
    Words history_ids(const Store::HistoryQuery& query) {
        return column(history(query), &Store::HistoryEntry::id);
    }

    /// Saves a conversation, and returns it as `list` would.
    std::vector<Checkpoint> chat(const std::string& thread, std::size_t turns,
                                 CheckpointPhase ending = CheckpointPhase::Completed) {
        std::vector saved{start_chat(thread)};
        while (saved.size() < turns) saved.push_back(add_turn(saved.back()));
        saved.back().interrupt_phase = ending;
        for (const Checkpoint& cp : saved) store->save(cp);
        return {saved.rbegin(), saved.rend()};
    }

    void let_two_hours_pass() {
        for (const std::string table : {"neograph_checkpoints", "neograph_checkpoint_writes"}) {
            sql.run("UPDATE " + table + " SET ngpg_saved_at = ngpg_saved_at - interval '2 hours'");
        }
    }

    const std::shared_ptr<Store> store = open({.pool_size = 2, .storage = Storage::Compact});
};

INSTANTIATE_TEST_SUITE_P(, Admin, testing::Bool(),
                         [](const auto& run) { return run.param ? "Async" : "Sync"; });

TEST_P(Admin, PruneKeepsTheLastCheckpointsWholeWithTheirPendingWrites) {
    auto saved = chat("long", 10);
    chat("other", 5);
    chat("short", 2);
    store->put_writes("long", saved[1].id, pending_write("kept"));
    store->put_writes("long", saved[5].id, pending_write("pruned"));

    EXPECT_EQ(prune({.keep_last = 2, .dry_run = true}), std::pair(2, 11));
    EXPECT_EQ(prune({.keep_last = 2, .thread_id = "long"}), std::pair(1, 8));
    EXPECT_EQ(store->list("other").size(), 5u);
    EXPECT_EQ(prune({.keep_last = 2}), std::pair(1, 3));
    EXPECT_EQ(prune({.keep_last = 2}), std::pair(0, 0));

    EXPECT_EQ(store->get_writes("long", saved[1].id).size(), 1u);
    EXPECT_TRUE(store->get_writes("long", saved[5].id).empty());
    saved.resize(2);
    EXPECT_EQ(describe(open()->list("long")), describe(saved));
    EXPECT_EQ(store->blob_count(), 3u * 2) << "each checkpoint that is left needs one row";
}

TEST_P(Admin, AnEmptyThreadIdPrunesThatThreadAndNotAll) {
    chat("thread", 3);
    EXPECT_EQ(prune({.keep_last = 1, .thread_id = ""}), std::pair(0, 0));
}

TEST_P(Admin, OptionsThatWereLeftUnsetRemoveNothing) {
    chat("thread", 2);
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "keep_last", [&] { prune({}); }));
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "idle", [&] { expire({}); }));
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "idle", [&] { expire({.idle = -1h}); }));
    EXPECT_EQ(store->list("thread").size(), 2u);
}

TEST_P(Admin, ExpireDeletesIdleThreadsAndSparesInterruptedOnesUnlessAsked) {
    chat("idle", 3);
    chat("paused", 2, CheckpointPhase::Before);
    const auto working = chat("working", 1);
    let_two_hours_pass();
    chat("fresh", 1);
    store->put_writes("working", working[0].id, pending_write("task"));

    EXPECT_EQ(expire({.idle = 3h}), std::pair(0, 0));
    EXPECT_EQ(expire({.idle = 1h, .dry_run = true}), std::pair(1, 3));
    EXPECT_EQ(expire({.idle = 1h}), std::pair(1, 3));
    EXPECT_EQ(thread_ids(), (Words{"fresh", "paused", "working"}));
    EXPECT_EQ(expire({.idle = 1h, .include_interrupted = true}), std::pair(1, 2));
    EXPECT_EQ(thread_ids(), (Words{"fresh", "working"}));
    EXPECT_EQ(store->blob_count(), 2u);
}

TEST_P(Admin, IdlenessIsByTheServersClockAndOtherwiseByTheTimestamp) {
    Checkpoint slow_clock = start_chat("thread");
    slow_clock.timestamp = 1000;
    store->save(slow_clock);
    EXPECT_EQ(expire({.idle = 1h}), std::pair(0, 0));

    sql.run("UPDATE neograph_checkpoints SET ngpg_saved_at = NULL");
    EXPECT_EQ(expire({.idle = 1h}), std::pair(1, 1));
}

TEST_P(Admin, ThreadsComeByPageAndLiteralPrefix) {
    for (const char* thread : {"user3", "user1", "team", "user2", "u%"}) chat(thread, 1);
    EXPECT_EQ(thread_ids({.prefix = "user", .limit = 2}), (Words{"user1", "user2"}));
    EXPECT_EQ(thread_ids({.prefix = "user", .after = "user2", .limit = 2}), Words{"user3"});
    EXPECT_EQ(thread_ids({.prefix = "u%"}), Words{"u%"});
    EXPECT_EQ(thread_ids({.limit = SIZE_MAX}).size(), 5u);
}

TEST_P(Admin, AThreadIsListedWithItsSizeActivityAndInterrupt) {
    const auto now = [&] {
        return sql.number("SELECT floor(extract(epoch FROM now()) * 1000)::bigint");
    };
    const auto start = now();
    chat("long", 20);
    chat("paused", 1, CheckpointPhase::NodeInterrupt);

    const auto listed = threads({});
    ASSERT_EQ(listed.size(), 2u);
    EXPECT_EQ(listed[0].checkpoints, 20u);
    EXPECT_GT(listed[0].bytes, listed[1].bytes);
    EXPECT_GT(listed[1].bytes, 0u);
    EXPECT_GE(listed[0].last_activity, start);
    EXPECT_LE(listed[0].last_activity, now() + 1);
    EXPECT_FALSE(listed[0].interrupted);
    EXPECT_TRUE(listed[1].interrupted);
}

TEST_P(Admin, HistoryShowsBranchesAndChangedChannels) {
    const auto trunk = chat("thread", 2);
    Checkpoint branch = child_of(trunk[1], "topic", json("winds"));
    branch.interrupt_phase = CheckpointPhase::After;
    branch.metadata = json::parse(R"({"zebra":1,"a":2})");
    store->save(branch);

    const auto entries = history({.thread_id = "thread"});
    ASSERT_EQ(column(entries, &Store::HistoryEntry::id),
              (Words{branch.id, trunk[0].id, trunk[1].id}));
    EXPECT_EQ(entries[0].parent_id, trunk[1].id);
    EXPECT_EQ(entries[0].current_node, branch.current_node);
    EXPECT_EQ(entries[0].next_nodes, branch.next_nodes);
    EXPECT_EQ(entries[0].interrupt_phase, CheckpointPhase::After);
    EXPECT_EQ(entries[0].metadata, branch.metadata);
    EXPECT_EQ(entries[0].step, branch.step);
    EXPECT_EQ(entries[0].timestamp, branch.timestamp);
    EXPECT_EQ(entries[0].changed_channels, Words{"topic"});
    EXPECT_TRUE(entries[0].starts_branch);
    EXPECT_EQ(entries[1].changed_channels, Words{"messages"});
    EXPECT_FALSE(entries[1].starts_branch);
}

TEST_P(Admin, HistoryComesByPageAndByMetadata) {
    Words ids;
    Checkpoint last = start_chat("thread");
    for (int turn = 0; turn < 5; ++turn) {
        last = add_turn(last);
        last.metadata = json{{"turn", turn}, {"even", turn % 2 == 0}};
        store->save(last);
        ids.push_back(last.id);
    }
    const json even = json::parse(R"({"even": true})");
    EXPECT_EQ(history_ids({.thread_id = "thread", .limit = 2}), (Words{ids[4], ids[3]}));
    EXPECT_EQ(history_ids({.thread_id = "thread", .before = ids[3], .limit = 2}),
              (Words{ids[2], ids[1]}));
    EXPECT_EQ(history_ids({.thread_id = "thread", .before = ids[4], .metadata = even}),
              (Words{ids[2], ids[0]}));
    EXPECT_TRUE(history({.thread_id = "unknown"}).empty());
}

class Stats : public StoreTest {};

TEST_F(Stats, CountCallsErrorsRetriesAndBytes) {
    const auto store = open({.pool_size = 1});
    const auto before = store->stats();
    const Checkpoint first = checkpoint("thread", {{"document", {1, std::string(50'000, 'x')}}});
    store->save(first);
    store->save(child_of(first, "page", json(2)));
    sql.run("ALTER TABLE neograph_checkpoints ADD CHECK (thread_id <> 'guest')");
    EXPECT_THROW(store->save(start_chat("guest")), Error);
    database.terminate_backends();
    ASSERT_TRUE(eventually([&] { return database.backends() == 0; }));
    store->load_latest("thread");

    const auto stats = store->stats();
    EXPECT_EQ(stats.calls - before.calls, 4u);
    EXPECT_EQ(stats.errors, 1u);
    EXPECT_EQ(stats.retries, 1u);
    EXPECT_EQ(stats.reconnects, 1u);
    EXPECT_NEAR(static_cast<double>(stats.bytes_sent), 50'000, 2'000);
    EXPECT_NEAR(static_cast<double>(stats.bytes_saved), 50'000, 2'000);
}

TEST_F(Stats, ShowWaitingCallsAndTheBatchThatTheyShare) {
    const auto store = open({.pool_size = 1});
    std::vector<Checkpoint> saves;
    for (int i = 0; i < 6; ++i) saves.push_back(start_chat(std::to_string(i)));
    std::deque<Task> tasks;
    asio::io_context io;
    block();
    for (const Checkpoint& saved : saves) {
        tasks.emplace_back(io.get_executor(), store->save_async(saved));
        ASSERT_TRUE(poll_until(io, [&] { return blocked(); }));
    }
    EXPECT_EQ(store->stats().connections_in_use, 1u);
    EXPECT_EQ(store->stats().calls_waiting, 5u);
    unblock();
    io.run();

    EXPECT_TRUE(eventually([&] { return store->stats().connections_in_use == 0; }));
    const auto stats = store->stats();
    EXPECT_EQ(stats.calls_waiting, 0u);
    EXPECT_GT(stats.wait_micros, 0u);
    EXPECT_EQ(stats.batches, 2u);
    EXPECT_EQ(stats.batched_writes, 6u);
    EXPECT_EQ(stats.largest_batch, 5u);
}

}  // namespace tests
