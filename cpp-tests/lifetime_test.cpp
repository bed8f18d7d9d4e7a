// Destruction with calls in flight, and what the store leaves behind in the process.
#include <csignal>
#include <deque>
#include <filesystem>

#include "tasks.h"

namespace tests {
namespace {

auto entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

asio::awaitable<void> save_and_drop(std::shared_ptr<Store> store, const Checkpoint& saved) {
    co_await store->save_async(saved);
    store.reset();
}

}  // namespace

class Lifetime : public StoreTest {
protected:
    /// Starts one call of every method. Some wait on the server and the rest in the queue.
    void start_blocked_calls() {
        block();
        for (auto& [name, call] : every.on(*store)) {
            tasks.emplace_back(io->get_executor(), std::move(call));
        }
        ASSERT_TRUE(poll_until(*io, [&] { return blocked(); }));
    }

    const EveryCall every;
    std::shared_ptr<Store> store = open();
    std::deque<Task> tasks;
    std::unique_ptr<asio::io_context> io = std::make_unique<asio::io_context>();
};

TEST_F(Lifetime, DestroyingTheStoreFailsItsCallsAndEndsItsBackends) {
    start_blocked_calls();
    store.reset();
    for (const Task& task : tasks) {
        ASSERT_TRUE(poll_until(*io, [&] { return task.done(); }));
        EXPECT_TRUE(fails_with(Kind::Closed, "", [&] { task.get(); }));
    }
    // The one that is left holds the lock.
    EXPECT_TRUE(eventually([&] { return database.backends() == 1; }));
}

TEST_F(Lifetime, TheStoreOutlivesAnIoContextWithCallsInFlight) {
    start_blocked_calls();
    io.reset();
    unblock();
    EXPECT_TRUE(eventually([&] {
        const auto stats = store->stats();
        return stats.connections_in_use + stats.calls_waiting == 0;
    }));
    const Checkpoint saved = start_chat("later");
    store->save(saved);
    EXPECT_EQ(describe(store->load_latest("later")), describe(saved));
}

TEST_F(Lifetime, TheIoContextAndTheStoreCanBothGoWithCallsInFlight) {
    for (const bool store_first : {true, false}) {
        start_blocked_calls();
        if (store_first) store.reset();
        io = std::make_unique<asio::io_context>();
        store.reset();
        EXPECT_TRUE(eventually([&] { return database.backends() == 1; }));
        unblock();
        store = open();
    }
}

TEST_F(Lifetime, AnIoContextCanGoJustAsItsAnswersArrive) {
    for (int round = 0; round < 100; ++round) {
        const Checkpoint saved = start_chat("thread");
        tasks.emplace_back(io->get_executor(), store->save_async(saved));
        tasks.emplace_back(io->get_executor(), discard(store->list_async(saved.thread_id, 1)));
        io->poll();
        std::this_thread::sleep_for(round * 10us);
        io = std::make_unique<asio::io_context>();
    }
    const Checkpoint saved = start_chat("later");
    store->save(saved);
    EXPECT_EQ(describe(store->load_latest("later")), describe(saved));
}

TEST_F(Lifetime, ACoroutineCanDropTheLastReferenceToItsStore) {
    finish(save_and_drop(std::move(store), every.saved));
    EXPECT_TRUE(eventually([&] { return database.backends() == 1; }));
    EXPECT_EQ(describe(open()->load_latest("thread")), describe(every.saved));
}

TEST_F(Lifetime, ACoroutineDoesNothingUntilAwaitedAndNeedsNeitherItsArgumentsNorItsStore) {
    auto awaited = store->save_async(Checkpoint(every.saved));
    auto too_late = store->save_async(start_chat("late"));
    EXPECT_FALSE(store->load_latest("thread"));
    finish(std::move(awaited));
    EXPECT_EQ(describe(store->load_latest("thread")), describe(every.saved));

    store.reset();
    EXPECT_TRUE(fails_with(Kind::Closed, "", [&] { finish(std::move(too_late)); }));
    EXPECT_FALSE(open()->load_latest("late"));
}

TEST_F(Lifetime, NoBackendThreadOrDescriptorOutlivesTheStore) {
    // The baseline follows a first store, for a sanitizer starts a thread of its own with it.
    store.reset();
    ASSERT_TRUE(eventually([&] { return database.backends() == 1; }));
    const auto threads = entries_in("/proc/self/task");
    const auto descriptors = entries_in("/proc/self/fd");

    store = open({.pool_size = 8});
    for (auto& [name, call] : every.on(*store)) finish(std::move(call));
    ASSERT_GT(entries_in("/proc/self/fd"), descriptors);
    store.reset();

    EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
    // The kernel lists a joined thread for a moment longer.
    EXPECT_TRUE(eventually([&] { return entries_in("/proc/self/task") <= threads; }));
    EXPECT_TRUE(eventually([&] { return database.backends() == 1; }));
}

TEST_F(Lifetime, WritingToDeadSocketsRaisesNoSigpipe) {
    // The signal's default action would end this process.
    std::signal(SIGPIPE, SIG_DFL);
    for (const bool async : {false, true}) {
        database.terminate_backends();
        ASSERT_TRUE(eventually([&] { return database.backends() == 0; }));
        // More than a socket's buffer, so that a write follows the peer's reset.
        const Checkpoint saved =
            checkpoint("thread", {{"text", {1, std::string(8 << 20, 'a' + async)}}});
        async ? finish(store->save_async(saved)) : store->save(saved);
        EXPECT_TRUE(describe(store->load_latest("thread")) == describe(saved));
    }
    EXPECT_GE(store->reconnect_count(), 2u);
    database.terminate_backends();
    store.reset();
    EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL) << "the store changed the host's handler";
}

}  // namespace tests
