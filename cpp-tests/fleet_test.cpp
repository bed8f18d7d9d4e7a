// This store and each real release of NeoGraph's own, taking turns on one database.
#include "support/original.h"
#include "wheel_store.h"

namespace tests {

enum class Release { V0_12_1, V0_16_0 };

class Fleet : public StoreTest, public testing::WithParamInterface<Release> {
protected:
    std::shared_ptr<CheckpointStore> open_theirs() {
        if (GetParam() == Release::V0_12_1) return support::open_original(database.conninfo());
        return std::make_shared<WheelStore>(database.conninfo());
    }

    /// Goes on from the thread's latest checkpoint, as `store` loads it, for three turns.
    void take_turns(CheckpointStore& store) {
        const auto latest = store.load_latest("thread");
        ASSERT_EQ(values_of(latest),
                  values_of(saved.empty() ? std::nullopt : std::optional(saved.back())));
        Checkpoint last = latest.value_or(start_chat("thread"));
        for (int turn = 0; turn < 3; ++turn) {
            last = add_turn(last);
            store.save(last);
            saved.push_back(last);
        }
    }

    void expect_all_saved_in(CheckpointStore& store) {
        const auto listed = store.list("thread", 100);
        ASSERT_EQ(listed.size(), saved.size());
        for (std::size_t i = 0; i < saved.size(); ++i) {
            EXPECT_EQ(values_of(listed[saved.size() - 1 - i]), values_of(saved[i]));
            EXPECT_EQ(values_of(store.load_by_id(saved[i].id)), values_of(saved[i]));
        }
    }

    std::vector<Checkpoint> saved;
};

INSTANTIATE_TEST_SUITE_P(, Fleet, testing::Values(Release::V0_12_1, Release::V0_16_0),
                         [](const auto& run) {
                             return run.param == Release::V0_12_1 ? "0_12_1" : "0_16_0";
                         });

TEST_P(Fleet, WeUpgradeADatabaseThatTheyFilledWhileTheyStayConnected) {
    const auto theirs = open_theirs();
    take_turns(*theirs);
    const PendingWrite write = pending_write("task");
    theirs->put_writes("thread", saved.back().id, write);

    const auto ours = open();
    EXPECT_EQ(describe(ours->get_writes("thread", saved.back().id)), std::vector{describe(write)});
    for (int round = 0; round < 3; ++round) {
        take_turns(*ours);
        take_turns(*theirs);
    }
    expect_all_saved_in(*open());
    expect_all_saved_in(*theirs);
}

TEST_P(Fleet, TheyTakeOverADatabaseThatWeFilledAndWeComeBack) {
    take_turns(*open());
    const auto theirs = open_theirs();
    take_turns(*theirs);
    expect_all_saved_in(*theirs);

    take_turns(*open());
    expect_all_saved_in(*open());
    expect_all_saved_in(*open_theirs());
}

TEST_P(Fleet, AVersionThatWeReuseReadsRightInBoth) {
    const auto ours = open();
    const auto theirs = open_theirs();
    // Three runs on one thread, each with its own value under the same versions.
    const std::vector<CheckpointStore*> runners{theirs.get(), ours.get(), ours.get()};
    for (CheckpointStore* runner : runners) {
        const Checkpoint start = start_chat("thread");
        saved.push_back(add_turn(start, "run " + std::to_string(saved.size())));
        runner->save(saved.back());
    }
    EXPECT_EQ(describe(open()->load_latest("thread")), describe(saved.back()));

    take_turns(*theirs);
    take_turns(*ours);
    expect_all_saved_in(*open());
    expect_all_saved_in(*theirs);
}

TEST_P(Fleet, AVersionThatTheyReuseLeavesOurCheckpointAloneAndReadsAlikeInBoth) {
    const auto ours = open();
    const auto theirs = open_theirs();
    const Checkpoint first = checkpoint("thread", {{"input", {1, "first"}}});
    ours->save(first);
    theirs->save(checkpoint("thread", {{"input", {1, "second"}}}));

    EXPECT_EQ(describe(ours->load_by_id(first.id)), describe(first));
    // They drop the second value, so there is no way to load it.
    EXPECT_EQ(values_of(ours->load_latest("thread")), values_of(theirs->load_latest("thread")));
}

TEST_P(Fleet, EachSeesTheOtherSaveAnIdAgain) {
    const auto ours = open();
    const auto theirs = open_theirs();
    const std::vector<CheckpointStore*> stores{ours.get(), theirs.get()};
    Checkpoint last = start_chat("thread");
    const std::string id = last.id;
    for (int turn = 0; turn < 5; ++turn) {
        SCOPED_TRACE(turn);
        last = child_of(add_turn(last), "channel " + std::to_string(turn), json(turn));
        last.id = id;
        last.metadata["turn"] = json(turn);
        stores[turn % 2]->save(last);
        for (CheckpointStore* store : stores) {
            const auto listed = store->list("thread", 100);
            ASSERT_EQ(listed.size(), 1u);
            EXPECT_EQ(values_of(listed[0]), values_of(last));
            EXPECT_EQ(listed[0].metadata, last.metadata);
        }
    }
}

TEST_P(Fleet, PendingWritesFromBothComeBackInOrderAndEitherClearsThem) {
    const auto ours = open();
    const auto theirs = open_theirs();
    const std::vector<CheckpointStore*> stores{ours.get(), theirs.get()};
    for (CheckpointStore* clearer : stores) {
        std::vector<PendingWrite> writes;
        for (int i = 0; i < 4; ++i) {
            writes.push_back(pending_write("task " + std::to_string(9 - i), json(i)));
            stores[i % 2]->put_writes("thread", "parent", writes.back());
        }
        for (auto* store : stores)
            EXPECT_EQ(describe(store->get_writes("thread", "parent")), describe(writes));
        clearer->clear_writes("thread", "parent");
        for (auto* store : stores) EXPECT_TRUE(store->get_writes("thread", "parent").empty());
    }
}

TEST_P(Fleet, TheirDeleteErasesAllOfOursAndOurNextAppendIsWhole) {
    const auto theirs = open_theirs();
    for (const Storage storage : {Storage::Compatible, Storage::Compact}) {
        const auto ours = open({.pool_size = 1, .storage = storage});
        saved.clear();
        take_turns(*ours);
        ours->put_writes("thread", "parent", pending_write("task"));
        theirs->delete_thread("thread");
        EXPECT_FALSE(ours->load_latest("thread"));
        EXPECT_TRUE(ours->get_writes("thread", "parent").empty());
        EXPECT_EQ(ours->blob_count(), 0u);

        const Checkpoint next = add_turn(saved.back());
        ours->save(next);
        EXPECT_EQ(describe(open()->load_latest("thread")), describe(next));
        ours->delete_thread("thread");
    }
}

TEST_P(Fleet, TheyThrowOnACompactCheckpointAndReadTheNextCompatibleOne) {
    const auto theirs = open_theirs();
    take_turns(*theirs);
    take_turns(*open({.pool_size = 1, .storage = Storage::Compact}));

    EXPECT_ANY_THROW(theirs->load_latest("thread"));
    EXPECT_ANY_THROW(theirs->load_by_id(saved.back().id));
    EXPECT_ANY_THROW(theirs->list("thread", 100));
    EXPECT_EQ(values_of(theirs->load_by_id(saved[2].id)), values_of(saved[2]));

    take_turns(*open());
    take_turns(*theirs);
    expect_all_saved_in(*open());
}

TEST_P(Fleet, TheyNeverReadNullThroughAVersionThatWeSavedCompact) {
    const Checkpoint compact = add_turn(start_chat("thread"));
    open({.pool_size = 1, .storage = Storage::Compact})->save(compact);

    const auto theirs = open_theirs();
    const Checkpoint same_versions = child_of(compact, "page", json(2));
    theirs->save(same_versions);
    EXPECT_EQ(values_of(theirs->load_latest("thread")), values_of(same_versions));
}

TEST_P(Fleet, TheyReadWhatWeKeepAfterPruning) {
    const auto ours = open();
    const auto theirs = open_theirs();
    take_turns(*theirs);
    take_turns(*ours);
    take_turns(*ours);
    ours->prune({.keep_last = 2});
    saved.erase(saved.begin(), saved.end() - 2);

    take_turns(*theirs);
    expect_all_saved_in(*theirs);
    expect_all_saved_in(*open());
}

}  // namespace tests
