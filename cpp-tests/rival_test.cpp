// NeoGraph 0.12.1's store changing the tables under this one, and the reverse. It takes no locks.
#include <future>

#include "fixture.h"
#include "support/graph.h"
#include "support/original.h"

namespace tests {
namespace {

/// Repeats `ours` on this thread until another has run `theirs` that many times.
void race(int times, const std::function<void()>& theirs, const std::function<void()>& ours) {
    auto rival = std::async(std::launch::async, [&] {
        for (int i = 0; i < times; ++i) theirs();
    });
    do {
        ours();
    } while (rival.wait_for(0s) != std::future_status::ready);
    rival.get();
}

/// Keeps a conversation short, however many turns a race lasts.
Checkpoint next_turn(const Checkpoint& last) {
    return last.step < 30 ? add_turn(last, last.id) : start_chat(last.thread_id);
}

}  // namespace

FOR_EACH_STORAGE(Rival);

TEST_P(Rival, WeCarryOnAfterItDropsTheSchema) {
    Checkpoint last = start_chat("thread");
    for (int round = 0; round < 2; ++round) {
        writer->save(last);
        support::drop_schema_with_original(database.conninfo());
        EXPECT_FALSE(reader->load_latest("thread"));

        last = add_turn(last);
        writer->save(last);
        writer->put_writes("thread", last.id, pending_write("task"));
        EXPECT_EQ(describe(reader->list("thread")), std::vector{describe(last)});
        EXPECT_EQ(reader->get_writes("thread", last.id).size(), 1u);
    }
}

TEST_P(Rival, ItCarriesOnAfterWeDropTheSchema) {
    const auto original = support::open_original(database.conninfo());
    const Checkpoint saved = start_chat("thread");
    original->save(saved);
    writer->drop_schema();
    EXPECT_FALSE(original->load_latest("thread"));
    original->save(saved);
    EXPECT_EQ(values_of(reader->load_latest("thread")), values_of(saved));
}

TEST_P(Rival, ItsDeletesDuringOurAppendsNeverYieldAWrongValue) {
    const auto original = support::open_original(database.conninfo());
    Checkpoint last = start_chat("thread");
    race(
        300, [&] { original->delete_thread("thread"); },
        [&] {
            last = next_turn(last);
            writer->save(last);
            try {
                if (const auto loaded = reader->load_by_id(last.id)) {
                    EXPECT_EQ(describe(loaded), describe(last));
                }
            } catch (const Error& error) {
                // It deletes values in one transaction and checkpoints in the next.
                EXPECT_EQ(error.kind(), Kind::Corrupt) << error.what();
            }
        });
    last = add_turn(last);
    writer->save(last);
    EXPECT_EQ(describe(reader->load_latest("thread")), describe(last));
}

/// Its `drop_schema` drops the tables in one transaction, and creates them in the next.
TEST_P(Rival, ASaveThatWaitsForItsSchemaDropThrowsSchemaUntilTheTablesAreBack) {
    const Checkpoint first = start_chat("thread"), second = add_turn(first);
    writer->save(first);
    sql.run("BEGIN");
    sql.run(
        "DROP TABLE neograph_checkpoint_writes, neograph_checkpoint_blobs, neograph_checkpoints");
    auto saving = std::async(std::launch::async, [&] { writer->save(second); });
    EXPECT_TRUE(eventually([&] { return blocked(); }));
    sql.run("COMMIT");
    EXPECT_TRUE(fails_with(Kind::Schema, "", [&] { saving.get(); }));
    EXPECT_TRUE(fails_with(Kind::Schema, "", [&] { reader->load_by_id(first.id); }));

    support::open_original(database.conninfo());
    writer->save(second);
    EXPECT_EQ(describe(reader->list("thread")), std::vector{describe(second)});
}

TEST_P(Rival, ItsSchemaDropsDuringOurAppendsNeverYieldAWrongValue) {
    Checkpoint last = start_chat("thread");
    // One drop at a time, so that the only failure is that of a call which finds no tables.
    for (int round = 0; round < 5; ++round) {
        race(
            1,
            [&] {
                try {
                    support::drop_schema_with_original(database.conninfo());
                } catch (const std::runtime_error&) {
                    // Its statements can lose a deadlock.
                }
            },
            [&] {
                last = next_turn(last);
                try {
                    writer->save(last);
                    if (const auto loaded = reader->load_by_id(last.id)) {
                        EXPECT_EQ(describe(loaded), describe(last));
                    }
                } catch (const Error& error) {
                    EXPECT_EQ(error.kind(), Kind::Schema) << error.what();
                }
            });
        last = add_turn(last);
        writer->save(last);
        EXPECT_EQ(describe(reader->load_latest("thread")), describe(last));
    }
}

TEST_P(Rival, PruningBesideItsSavesKeepsEveryKeptCheckpointWhole) {
    const auto original = support::open_original(database.conninfo());
    Checkpoint last = start_chat("thread");
    std::uint64_t pruned = 0;
    race(
        300,
        [&] {
            last = child_of(last, "turn", json(last.step));
            // A version that comes back is a row that the save finds just as the prune drops it.
            const auto mode = 1 + last.step % 3;
            last.channel_values["channels"]["mode"] = json{{"value", mode}, {"version", mode}};
            original->save(last);
            EXPECT_EQ(values_of(original->load_latest("thread")), values_of(last));
        },
        [&] {
            pruned += writer->prune({.keep_last = 1}).checkpoints;
            EXPECT_NO_THROW(reader->list("thread"));
        });
    pruned += writer->prune({.keep_last = 1}).checkpoints;
    EXPECT_EQ(pruned, 299u);
    EXPECT_EQ(values_of(reader->load_latest("thread")), values_of(last));
    EXPECT_EQ(reader->blob_count(), 4u);
}

class Handover : public StoreTest {};

TEST_F(Handover, ARunPausedOnEitherStoreResumesOnTheOther) {
    const std::shared_ptr<CheckpointStore> stores[] = {support::open_original(database.conninfo()),
                                                       open()};
    const support::Graph graph{{{"draft"}, {"send"}},
                               [](const std::string& node, const json&) { return json(node); },
                               {"send"}};
    for (const int first : {0, 1}) {
        const std::string thread = std::to_string(first);
        ASSERT_TRUE(graph.build(stores[first])->run(support::run_config(thread, "")).interrupted);
        EXPECT_EQ(graph.build(stores[1 - first])->resume(thread).channel_raw("messages").dump(),
                  R"(["draft","send"])");
    }
}

}  // namespace tests
