// The constructor, and the kind of each failure.
#include <asio/ip/tcp.hpp>

#include "tasks.h"

namespace tests {

class Errors : public StoreTest {};

static_assert(std::is_base_of_v<std::runtime_error, Error>);

TEST_F(Errors, TheConstructorOpensEveryConnection) {
    const auto others = database.backends();
    const Store store(database.conninfo());
    EXPECT_EQ(store.pool_size(), 8u);
    EXPECT_TRUE(eventually([&] { return database.backends() == others + 8; }));
    EXPECT_EQ(store.reconnect_count(), 0u);
    EXPECT_EQ(sql.number("SELECT count(*) FROM neograph_checkpoints"), 0);
}

TEST_F(Errors, UnusableOptionsAreInvalidArguments) {
    EXPECT_THROW(Store(database.conninfo(), 0), std::invalid_argument);
    EXPECT_THROW(open({.pool_size = 0}), std::invalid_argument);
    EXPECT_THROW(open({.pool_size = static_cast<std::size_t>(-1)}), std::invalid_argument);
    EXPECT_THROW(open({.timeout = 0ms}), std::invalid_argument);
    EXPECT_THROW(open({.timeout = -1ms}), std::invalid_argument);
    EXPECT_THROW(open({.timeout = std::chrono::milliseconds::max()}), std::invalid_argument);
}

TEST_F(Errors, AMalformedStringIsAConfigErrorThatHidesItsPassword) {
    for (const char* conninfo : {"postgresql://user:hunter2@[::1/db", "password='hunter2",
                                 "password=hunter2 sslmode=sometimes", "password=hunter2 \xFF=1"}) {
        const auto construct = [&] { Store store(conninfo); };
        EXPECT_TRUE(fails_with(Kind::Config, "", construct)) << conninfo;
        EXPECT_FALSE(fails_with(Kind::Config, "hunter2", construct)) << conninfo;
    }
}

TEST_F(Errors, AnAbsentServerIsAConnectionError) {
    // A socket that is bound and not listening holds its port, and refuses connections.
    asio::io_context io;
    const asio::ip::tcp::socket unheard(io, {asio::ip::address_v4::loopback(), 0});
    const std::string port = std::to_string(unheard.local_endpoint().port());
    EXPECT_TRUE(
        fails_with(Kind::Connection, port, [&] { Store store("host=127.0.0.1 port=" + port); }));
}

TEST_F(Errors, ARefusedLoginHasTheServersMessageAndCode) {
    const std::string missing = database.name() + "_missing";
    try {
        Store store(support::with_settings(database.conninfo(), {{"dbname", missing}}));
        FAIL() << "it connected";
    } catch (const Error& error) {
        EXPECT_EQ(error.kind(), Kind::Connection);
        EXPECT_EQ(error.sqlstate(), "3D000");
        EXPECT_PRED_FORMAT2(testing::IsSubstring, missing, error.what());
    }
}

TEST_F(Errors, ADatabaseInAnotherEncodingIsASchemaError) {
    const support::ScratchDatabase latin(setting("NEOGRAPH_TEST_POSTGRES_URL"),
                                         "ENCODING 'LATIN1' LC_COLLATE 'C' LC_CTYPE 'C'");
    EXPECT_TRUE(fails_with(Kind::Schema, "LATIN1", [&] { Store store(latin.conninfo()); }));
}

TEST_F(Errors, ARefusedStatementHasTheServersMessageAndCodeAndStoresNothing) {
    const auto store = open({.pool_size = 1});
    sql.run(
        "ALTER TABLE neograph_checkpoints ADD CONSTRAINT no_guests CHECK (thread_id <> 'guest')");
    const Checkpoint refused = start_chat("guest");
    try {
        store->save(refused);
        FAIL() << "it saved";
    } catch (const Error& error) {
        EXPECT_EQ(error.kind(), Kind::Database);
        EXPECT_EQ(error.sqlstate(), "23514");
    }
    EXPECT_TRUE(
        fails_with(Kind::Database, "no_guests", [&] { finish(store->save_async(refused)); }));
    EXPECT_EQ(store->blob_count(), 0u);
    EXPECT_EQ(store->reconnect_count(), 0u);
}

TEST_F(Errors, ANegativeLimitIsInvalidAndZeroListsNothing) {
    const auto store = open();
    const std::string thread = "thread";
    store->save(start_chat(thread));
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "limit", [&] { store->list(thread, -1); }));
    EXPECT_TRUE(
        fails_with(Kind::InvalidInput, "limit", [&] { finish(store->list_async(thread, -1)); }));
    EXPECT_TRUE(store->list(thread, 0).empty());
    EXPECT_EQ(store->list(thread, std::numeric_limits<int>::max()).size(), 1u);
}

TEST_F(Errors, AnIdWithNulOrBrokenUtf8NeverReachesTheShorterIdsData) {
    const auto store = open();
    Checkpoint kept = start_chat("a");
    kept.id = "a";
    store->save(kept);
    store->put_writes("a", "a", pending_write("task"));

    for (const auto& [id, cause] :
         {std::pair(std::string("a\0b", 3), "NUL"), std::pair(std::string("a\xC3"), "UTF-8")}) {
        const std::string bad = id;
        const auto save_with = [&](std::string Checkpoint::* field) {
            Checkpoint saved = kept;
            saved.*field = bad;
            store->save(saved);
        };
        const std::vector<std::function<void()>> calls{
            [&] { save_with(&Checkpoint::thread_id); },
            [&] { save_with(&Checkpoint::id); },
            [&] { save_with(&Checkpoint::parent_id); },
            [&] { save_with(&Checkpoint::current_node); },
            [&] { store->load_latest(bad); },
            [&] { finish(store->load_latest_async(bad)); },
            [&] { store->load_by_id(bad); },
            [&] { store->list(bad); },
            [&] { store->delete_thread(bad); },
            [&] { store->put_writes(bad, "a", pending_write("task")); },
            [&] { store->put_writes("a", bad, pending_write("task")); },
            [&] { store->put_writes("a", "a", pending_write(bad)); },
            [&] { store->get_writes(bad, "a"); },
            [&] { store->get_writes("a", bad); },
            [&] { store->clear_writes(bad, "a"); },
            [&] { store->clear_writes("a", bad); },
            [&] { store->prune({.keep_last = 1, .thread_id = bad}); },
            [&] { store->threads({.prefix = bad}); },
            [&] { finish(store->threads_async({.prefix = bad})); },
            [&] { store->delete_threads({.thread_ids = {bad}}); },
            [&] { store->diff({.thread_id = "a", .to = bad}); },
            [&] { (void)store->claim(bad); },
            [&] { store->history({.thread_id = bad}); }};
        for (std::size_t i = 0; i < calls.size(); ++i) {
            EXPECT_TRUE(fails_with(Kind::InvalidInput, cause, calls[i])) << cause << ", call " << i;
        }
    }
    EXPECT_EQ(describe(store->list("a")), std::vector{describe(kept)});
    EXPECT_EQ(store->get_writes("a", "a").size(), 1u);
}

TEST_F(Errors, NestingPastTheLimitIsRefused) {
    const auto store = open();
    const auto nested = [](std::size_t depth) {
        const json value = json::parse(std::string(depth, '[') + std::string(depth, ']'));
        return checkpoint("thread", {{"tree", {1, value}}});
    };
    const Checkpoint deep = nested(900);
    store->save(deep);
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "tree", [&] { store->save(nested(2000)); }));
    EXPECT_EQ(describe(store->load_latest("thread")), describe(deep));
}

TEST_F(Errors, MetadataAndPatchesAreExactAtTheDeepestNesting) {
    const auto store = open();
    const std::string text = std::string(999, '[') +
                             R"({"z":-0.0,"a":18446744073709551615,"nul":"\u0000"})" +
                             std::string(999, ']');
    Checkpoint saved = checkpoint("thread", {{"tree", {1, json::parse(text)}}});
    saved.metadata = json::parse(text);
    store->save(saved);
    EXPECT_EQ(store->history({.thread_id = "thread"}).at(0).metadata.dump(), text);
    EXPECT_NE(store->diff({.thread_id = "thread"}).patch.dump().find(text), std::string::npos);
}

TEST_F(Errors, ABlockedCallTimesOutAndTheStoreRecovers) {
    open();
    const auto store = open({.pool_size = 1, .timeout = 1s});
    const std::string thread = "thread";
    block();
    EXPECT_TRUE(fails_with(Kind::Timeout, "", [&] { store->load_latest(thread); }));
    EXPECT_TRUE(fails_with(Kind::Timeout, "", [&] { finish(store->list_async(thread)); }));
    unblock();
    EXPECT_FALSE(store->load_latest(thread));
}

TEST_F(Errors, AFullQueueRefusesWritesAndKeepsThoseItTook) {
    const auto store = open({.pool_size = 1, .max_queued_bytes = 150'000});
    const auto large = [](const char* thread) {
        return checkpoint(thread, {{"document", {1, std::string(100'000, 'x')}}});
    };
    const Checkpoint running = start_chat("running");
    const Checkpoint queued = large("queued");
    asio::io_context io;
    block();
    Task first(io.get_executor(), store->save_async(running));
    ASSERT_TRUE(poll_until(io, [&] { return blocked(); }));
    Task second(io.get_executor(), store->save_async(queued));
    ASSERT_TRUE(poll_until(io, [&] { return store->stats().calls_waiting == 1; }));

    EXPECT_TRUE(fails_with(Kind::Overloaded, "", [&] { store->save(large("refused")); }));
    unblock();
    ASSERT_TRUE(poll_until(io, [&] { return first.done() && second.done(); }));
    EXPECT_EQ(describe(store->load_latest("queued")), describe(queued));
    EXPECT_FALSE(store->load_latest("refused"));
}

}  // namespace tests
