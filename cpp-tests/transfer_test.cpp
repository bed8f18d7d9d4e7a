// Families, diffs, export and import, through the class and with the real engine.
#include <atomic>
#include <fstream>
#include <future>
#include <sstream>

#include "support/graph.h"
#include "tasks.h"

namespace tests {

/// Runs once with the sync methods, and once with their coroutine twins.
class Transfer : public StoreTest, public testing::WithParamInterface<bool> {
protected:
    void SetUp() override {
        ASSERT_TRUE(graph.build(store)->run(support::run_config("order", "pay 999")).interrupted);
    }

    auto export_to(std::ostream& out) {
        const Store::ExportOptions options{.thread_ids = {"order"}};
        return GetParam() ? finish(store->export_threads_async(options, out))
                          : store->export_threads(options, out);
    }
    auto import_from(std::istream& in) {
        return GetParam() ? finish(store->import_threads_async(in)) : store->import_threads(in);
    }
    auto erase(const Store::DeleteOptions& options) {
        return GetParam() ? finish(store->delete_threads_async(options))
                          : store->delete_threads(options);
    }
    auto diff(const Store::DiffQuery& query) {
        return GetParam() ? finish(store->diff_async(query)) : store->diff(query);
    }

    static json say(const std::string&, const json& input) { return input; }

    const support::Graph child{
        .stages = {{"ask"}, {"pay"}}, .say = say, .interrupt_before = {"pay"}};
    const support::Graph graph{.stages = {{"take"}, {"child"}},
                               .say = say,
                               .child = std::make_shared<support::Graph>(child)};
    std::shared_ptr<Store> store = open();
};

INSTANTIATE_TEST_SUITE_P(, Transfer, testing::Bool(),
                         [](const auto& run) { return run.param ? "Async" : "Sync"; });

TEST_P(Transfer, AFamilyIsListedOnceWithItsState) {
    const auto claim = store->claim("order");
    const auto inbox = store->threads({.families = true, .state = Store::RunState::Waiting});
    ASSERT_EQ(inbox.size(), 1u);
    EXPECT_EQ(inbox[0].thread_id, "order");
    EXPECT_EQ(inbox[0].waiting_at, "child");
    EXPECT_EQ(inbox[0].subgraphs, 1u);
    EXPECT_TRUE(inbox[0].claimed);
    EXPECT_EQ(store->threads({.family_of = "order"}).size(), 2u);

    graph.build(store)->resume("order");
    EXPECT_EQ(store->threads({.families = true}).at(0).state, Store::RunState::Finished);
    EXPECT_TRUE(store->threads({.families = true, .state = Store::RunState::Waiting}).empty());
}

TEST_P(Transfer, ADiffIsAJsonPatch) {
    const Checkpoint first = checkpoint("t", {{"n", {1, json(10)}}});
    const Checkpoint second = child_of(first, "n", json(999));
    store->save(first);
    store->save(second);
    const auto step = diff({.thread_id = "t"});
    EXPECT_EQ(step.from, first.id);
    EXPECT_EQ(step.to, second.id);
    EXPECT_NE(step.patch.dump().find(R"({"op":"replace","path":"/channels/n/value","value":999})"),
              std::string::npos);
    EXPECT_EQ(diff({.thread_id = "t", .from = second.id, .to = second.id}).patch.dump(), "[]");
}

TEST_P(Transfer, AnErasedRunComesBackFromItsExportAndResumes) {
    const auto before = describe(store->list("order"));
    std::stringstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    const auto exported = export_to(file);
    EXPECT_EQ(erase({.prefix = "ord", .dry_run = true}).fates.size(), 2u);
    EXPECT_EQ(erase({.thread_ids = {"order"}}).checkpoints, exported.checkpoints);

    EXPECT_EQ(import_from(file).checkpoints, exported.checkpoints);
    EXPECT_EQ(describe(store->list("order")), before);
    EXPECT_EQ(import_from(file.seekg(0)).unchanged, 1u);
    EXPECT_FALSE(graph.build(store)->resume("order").interrupted);
    EXPECT_TRUE(fails_with(Kind::Conflict, "order", [&] { import_from(file.seekg(0)); }));
}

TEST_P(Transfer, AStreamThatFailsFailsTheCall) {
    std::ofstream full("/dev/full");
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "stream", [&] { export_to(full); }));
    std::ifstream missing("/no such file");
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "stream", [&] { import_from(missing); }));
}

/// A stream whose reads and writes block until `resume`.
class Stalled : public std::streambuf {
public:
    void resume() { resumed_.set_value(); }

    std::atomic<bool> in_use = false;
    std::iostream stream{this};

private:
    int_type underflow() override { return stall(); }
    int_type overflow(int_type) override { return stall(); }

    int_type stall() {
        in_use = true;
        resumption_.wait();
        in_use = false;
        return traits_type::eof();
    }

    std::promise<void> resumed_;
    std::future<void> resumption_ = resumed_.get_future();
};

TEST_P(Transfer, ClosingDoesNotWaitForAStalledStream) {
    for (const bool imports : {false, true}) {
        store = open();
        Stalled stalled;
        auto call = std::async(std::launch::async, [&] {
            imports ? import_from(stalled.stream) : export_to(stalled.stream);
        });
        ASSERT_TRUE(eventually([&] { return stalled.in_use.load(); }));
        store->close();
        stalled.resume();
        EXPECT_TRUE(fails_with(Kind::Closed, "", [&] { call.get(); }));
    }
}

class StalledTransfer : public StoreTest {};

TEST_F(StalledTransfer, CancellingFreesTheConnectionAndTheExecutorAndThenAwaitsTheStream) {
    const auto store = open({.pool_size = 1});
    Stalled stalled;
    asio::io_context io;
    Task task(io.get_executor(), discard(store->import_threads_async(stalled.stream)));
    ASSERT_TRUE(poll_until(io, [&] { return stalled.in_use.load(); }));
    task.cancel();
    Task next(io.get_executor(), discard(store->load_latest_async("order")));
    ASSERT_TRUE(poll_until(io, [&] { return next.done(); }));
    EXPECT_FALSE(task.done());

    stalled.resume();
    ASSERT_TRUE(poll_until(io, [&] { return task.done(); }));
    EXPECT_TRUE(task.aborted());
    EXPECT_FALSE(stalled.in_use);
}

}  // namespace tests
