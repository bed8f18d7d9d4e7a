// The coroutine methods: where they run, in what order, and how they are cancelled.
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>

#include <deque>
#include <future>

#include "tasks.h"

namespace tests {
namespace {

using Strand = asio::strand<asio::thread_pool::executor_type>;

/// Holds a conversation, and counts the calls after which it was not on `strand`.
asio::awaitable<int> count_strays(Store& store, std::string thread, Strand strand) {
    int strays = 0;
    Checkpoint last = start_chat(thread);
    for (int turn = 0; turn < 10; ++turn) {
        co_await store.save_async(last);
        strays += !strand.running_in_this_thread();
        const auto loaded = co_await store.load_latest_async(thread);
        strays += !strand.running_in_this_thread();
        EXPECT_EQ(describe(loaded), describe(last));
        try {
            co_await store.list_async(thread, -1);
        } catch (const Error&) {
            strays += !strand.running_in_this_thread();
        }
        last = add_turn(last);
    }
    co_return strays;
}

asio::awaitable<void> count_writes(Store& store, const std::string& id, std::size_t& count) {
    const auto writes = co_await store.get_writes_async(id, id);
    count = writes.size();
}

asio::awaitable<void> cancel_then_save(std::optional<Task>& self, Store& store,
                                       const Checkpoint& cp) {
    self->cancel();
    co_await store.save_async(cp);
}

}  // namespace

class Coroutines : public StoreTest {
protected:
    /// Keeps the pool's one connection busy, until `unblock`.
    void occupy() {
        block();
        occupier.emplace(executor, discard(store->load_latest_async(thread)));
        ASSERT_TRUE(poll_until(io, [&] { return blocked(); }));
    }

    bool waiting(std::size_t calls) {
        return poll_until(io, [&] { return store->stats().calls_waiting == calls; });
    }
    bool ends(const Task& task) {
        return poll_until(io, [&] { return task.done(); });
    }

    const std::string thread = "thread";
    const std::shared_ptr<Store> store = open({.pool_size = 1});
    std::optional<Task> occupier;
    asio::io_context io;
    const asio::any_io_executor executor = io.get_executor();
};

TEST_F(Coroutines, NoMethodBlocksItsExecutorWhileTheServerWaits) {
    const EveryCall every;
    for (auto& [name, call] : every.on(*store)) {
        SCOPED_TRACE(name);
        block();
        Task task(executor, std::move(call));
        ASSERT_TRUE(poll_until(io, [&] { return blocked(); }));
        EXPECT_FALSE(task.done());
        unblock();
        ASSERT_TRUE(ends(task));
        EXPECT_NO_THROW(task.get());
    }
}

TEST_F(Coroutines, ResultsAndErrorsArriveOnTheCallersStrand) {
    const auto shared = open({.pool_size = 3});
    asio::thread_pool pool(3);
    std::vector<std::future<int>> strays;
    for (int i = 0; i < 8; ++i) {
        const Strand strand(pool.get_executor());
        strays.push_back(asio::co_spawn(strand, count_strays(*shared, std::to_string(i), strand),
                                        asio::use_future));
    }
    pool.join();
    for (auto& count : strays) EXPECT_EQ(count.get(), 0);
}

TEST_F(Coroutines, SyncAndAsyncCallersAreServedInArrivalOrder) {
    // Writes and reads alternate, so each read must see exactly the writes that came before it.
    constexpr std::size_t pairs = 6;
    std::vector<PendingWrite> writes;
    for (std::size_t i = 0; i < pairs; ++i) writes.push_back(pending_write(std::to_string(9 - i)));
    std::vector<std::size_t> seen(pairs);
    std::deque<Task> tasks;
    std::vector<std::future<void>> threads;
    occupy();
    for (std::size_t i = 0; i < pairs; ++i) {
        if (i % 2 == 0) {
            tasks.emplace_back(executor, store->put_writes_async(thread, thread, writes[i]));
        } else {
            threads.push_back(std::async(std::launch::async,
                                         [&, i] { store->put_writes(thread, thread, writes[i]); }));
        }
        EXPECT_TRUE(waiting(2 * i + 1));
        if (i % 3 == 0) {
            tasks.emplace_back(executor, count_writes(*store, thread, seen[i]));
        } else {
            threads.push_back(std::async(std::launch::async, [&, i] {
                seen[i] = store->get_writes(thread, thread).size();
            }));
        }
        EXPECT_TRUE(waiting(2 * i + 2));
    }
    unblock();
    for (auto& caller : threads) caller.get();
    for (const Task& task : tasks) ASSERT_TRUE(ends(task));

    EXPECT_EQ(seen, (std::vector<std::size_t>{1, 2, 3, 4, 5, 6}));
    EXPECT_EQ(describe(store->get_writes(thread, thread)), describe(writes));
}

TEST_F(Coroutines, ASaveCancelledBeforeItStartsStoresNothing) {
    const Checkpoint saved = start_chat(thread);
    std::optional<Task> task;
    task.emplace(executor, cancel_then_save(task, *store, saved));
    ASSERT_TRUE(ends(*task));
    EXPECT_TRUE(task->aborted());
    EXPECT_FALSE(store->load_latest(thread));
}

TEST_F(Coroutines, ASaveCancelledInTheQueueEndsAtOnceAndSparesItsNeighbours) {
    const std::vector saves{start_chat("before"), start_chat("cancelled"), start_chat("after")};
    std::deque<Task> tasks;
    occupy();
    for (const Checkpoint& saved : saves) tasks.emplace_back(executor, store->save_async(saved));
    ASSERT_TRUE(waiting(3));
    tasks[1].cancel();
    ASSERT_TRUE(ends(tasks[1]));
    EXPECT_TRUE(tasks[1].aborted());
    unblock();
    ASSERT_TRUE(ends(tasks[0]) && ends(tasks[2]));

    EXPECT_EQ(describe(store->load_latest("before")), describe(saves[0]));
    EXPECT_FALSE(store->load_latest("cancelled"));
    EXPECT_EQ(describe(store->load_latest("after")), describe(saves[2]));
}

TEST_F(Coroutines, CancellingAnyBlockedMethodStopsItsStatementOnTheServer) {
    const EveryCall every;
    block();
    for (auto& [name, call] : every.on(*store)) {
        SCOPED_TRACE(name);
        Task task(executor, std::move(call));
        ASSERT_TRUE(poll_until(io, [&] { return blocked(); }));
        task.cancel();
        ASSERT_TRUE(ends(task));
        EXPECT_TRUE(task.aborted());
        ASSERT_TRUE(eventually([&] { return !blocked(); }));
    }
    unblock();
    EXPECT_FALSE(store->load_latest(thread));
    EXPECT_TRUE(store->get_writes(thread, every.saved.id).empty());
}

TEST_F(Coroutines, ASaveCancelledAtAnyPointIsStoredWholeOrNotAtAll) {
    const auto reader = open();
    Checkpoint last = start_chat(thread);
    // The delay grows until saves outrun it, so that every stage of a save is hit on any machine.
    int finished = 0;
    int cancelled = 0;
    for (auto delay = 0us; finished < 10 || cancelled == 0; delay += delay / 8 + 5us) {
        ASSERT_LT(finished, 500) << "no cancellation took effect";
        if (finished >= 10) delay = 0us;
        // A cancellation costs the connection. Without this, most would land in its replacement.
        store->load_latest(thread);
        last = add_turn(last);
        Task task(executor, store->save_async(last));
        io.restart();
        io.poll_one();
        io.run_for(delay);
        if (!task.done()) task.cancel();
        ASSERT_TRUE(ends(task));

        const bool aborted = task.aborted();
        ++(aborted ? cancelled : finished);
        const auto loaded = reader->load_by_id(last.id);
        if (loaded || !aborted) {
            ASSERT_EQ(describe(loaded), describe(last));
        }
    }
}

}  // namespace tests
