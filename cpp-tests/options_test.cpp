// Keys, durability and prefixes reach the store.
#include "fixture.h"
#include "support/graph.h"

namespace tests {

class Options : public StoreTest {
protected:
    std::unique_ptr<neograph::graph::GraphEngine> engine(const Store::Options& options) {
        return graph.build(open(options));
    }

    const std::string old_key = std::string(32, '\0'), new_key = std::string(32, '\xff');
    const support::Graph graph{.stages = {{"order"}, {"pay"}},
                               .say = [](const std::string&, const json& input) { return input; },
                               .interrupt_before = {"pay"}};
};

TEST_F(Options, AnEncryptedRunResumesWithAnyListThatHasItsKey) {
    ASSERT_TRUE(
        engine({.keys = {old_key}})->run(support::run_config("t", "card 4111")).interrupted);
    EXPECT_TRUE(fails_with(Kind::Key, "", [&] { open()->load_latest("t"); }));
    EXPECT_TRUE(fails_with(Kind::Key, "", [&] { open({.keys = {new_key}})->load_latest("t"); }));
    const auto result = engine({.keys = {new_key, old_key}})->resume("t");
    EXPECT_EQ(result.output["channels"]["messages"]["value"].dump(),
              R"(["card 4111","card 4111"])");
    EXPECT_TRUE(open({.keys = {new_key}})->load_latest("t"));
}

TEST_F(Options, PlainRowsAreReadOnlyOnRequest) {
    open()->save(start_chat("t"));
    EXPECT_TRUE(fails_with(Kind::Key, "", [&] { open({.keys = {new_key}})->load_latest("t"); }));
    EXPECT_TRUE(open({.keys = {new_key}, .accept_plain = true})->load_latest("t"));
}

TEST_F(Options, AKeyOfAnotherLengthOrNoneIsRefused) {
    EXPECT_THROW(open({.keys = {"short"}}), std::invalid_argument);
    EXPECT_THROW(open({.storage = Storage::Encrypted}), std::invalid_argument);
}

TEST_F(Options, OnlyCheckpointsNeedWaitForTheDisk) {
    const auto store = open({.durability = Store::Durability::Checkpoints});
    for (const std::string table : {"neograph_checkpoints", "neograph_checkpoint_writes"}) {
        sql.run("ALTER TABLE " + table +
                " ADD waited bool DEFAULT current_setting('synchronous_commit') <> 'off'");
    }
    store->save(start_chat("t"));
    store->put_writes("t", "parent", pending_write("task"));
    EXPECT_EQ(sql.run("SELECT waited FROM neograph_checkpoints"), "t");
    EXPECT_EQ(sql.run("SELECT waited FROM neograph_checkpoint_writes"), "f");
}

TEST_F(Options, APrefixLimitsPruneAndExpire) {
    const auto store = open();
    for (const char* thread_id : {"acme/1", "other/1"}) {
        const Checkpoint first = start_chat(thread_id);
        store->save(first);
        store->save(add_turn(first));
    }
    EXPECT_EQ(store->prune({.keep_last = 1, .prefix = "acme/"}).checkpoints, 1u);
    EXPECT_TRUE(
        eventually([&] { return store->expire({.idle = 1ms, .prefix = "acme/"}).threads; }));
    EXPECT_FALSE(store->load_latest("acme/1"));
    EXPECT_EQ(store->list("other/1").size(), 2u);
}

}  // namespace tests
