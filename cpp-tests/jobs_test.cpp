// Jobs and labels, as C++ offers them.
#include "support/graph.h"
#include "tasks.h"

namespace tests {

class Jobs : public StoreTest {
protected:
    Store::JobState state_of(const std::string& job_id) {
        return store->job("order", job_id).value().state;
    }

    std::shared_ptr<Store> store = open();
    const json said = json::parse(R"({"z":[1,2.5,null],"a":"é"})");
};

TEST_F(Jobs, AJobIsTakenRetriedAndEnded) {
    const std::string id = store->submit("order", said, {.key = "k"});
    EXPECT_EQ(store->submit("order", json(1), {.key = "k"}), id);
    EXPECT_FALSE(store->next_job({.prefix = "other"}));

    auto claim = store->next_job();
    ASSERT_TRUE(claim);
    EXPECT_EQ(claim->thread_id(), "order");
    EXPECT_EQ(claim->job()->job.dump(), said.dump());
    EXPECT_EQ(claim->job()->job_id, id);
    EXPECT_EQ(claim->job()->progress, Store::Progress::None);
    EXPECT_EQ(state_of(id), Store::JobState::Running);
    claim->retry();

    claim = store->next_job();
    EXPECT_EQ(claim.value().job()->attempt, 2u);
    claim.reset();
    EXPECT_EQ(state_of(id), Store::JobState::Done);
    EXPECT_FALSE(store->claim("order").job());
}

TEST_F(Jobs, AClaimThatNobodyLookedAtGivesItsJobBack) {
    store->submit("order", said);
    EXPECT_TRUE(store->next_job({.ttl = 1h}));
    EXPECT_EQ(store->next_job({.wait = 1min}).value().job()->attempt, 2u);
}

TEST_F(Jobs, AClaimWithAJobOfItsOwnEndsItUnasked) {
    {
        const auto claim = store->claim("order", {.job = said});
    }
    EXPECT_EQ(store->jobs().at(0).state, Store::JobState::Done);
}

TEST_F(Jobs, JobsAreListedAndCancelled) {
    const auto first = store->submit("order", said, {.at = "gone"}),
               second = store->submit("order", json(2));
    const auto page = store->jobs({.thread_id = "order", .limit = 1});
    ASSERT_EQ(page.size(), 1u);
    EXPECT_EQ(page[0].job.dump(), said.dump());
    EXPECT_EQ(page[0].at, "gone");
    EXPECT_GT(page[0].submitted_at, 0);
    EXPECT_EQ(store->jobs({.after = std::pair("order", first)}).at(0).job_id, second);

    EXPECT_TRUE(store->cancel_job("order", second));
    EXPECT_FALSE(store->retry_job("order", second));
    EXPECT_FALSE(store->next_job());
    EXPECT_EQ(state_of(first), Store::JobState::Stale);
    EXPECT_EQ(store->jobs({.state = Store::JobState::Cancelled}).at(0).job_id, second);
    EXPECT_FALSE(store->job("other", first));
}

TEST_F(Jobs, ProgressSaysHowFarTheEngineGot) {
    bool fails = true;
    const auto say = [&](const std::string& node, const json&) {
        if (node == "b" && fails) throw std::runtime_error("the worker dies");
        return json(node);
    };
    const auto engine = support::Graph{.stages = {{"a"}, {"b"}}, .say = say}.build(store);
    auto claim = store->claim("order", {.job = said});
    EXPECT_ANY_THROW(engine->run(support::run_config("order", "hello")));
    claim.retry();

    claim = store->next_job().value();
    EXPECT_EQ(claim.job()->progress, Store::Progress::Unfinished);
    fails = false;
    engine->resume("order");
    claim.retry();
    EXPECT_EQ(store->next_job().value().job()->progress, Store::Progress::Done);
}

TEST_F(Jobs, EachCallHasACoroutineTwin) {
    const std::string id = finish(store->submit_async("order", said));
    EXPECT_EQ(finish(store->jobs_async()).at(0).job_id, id);
    auto claim = finish(store->next_job_async());
    finish(claim.value().retry_async(1h));
    EXPECT_FALSE(finish(store->next_job_async()));
    EXPECT_TRUE(finish(store->retry_job_async("order", id)));
    EXPECT_TRUE(finish(store->cancel_job_async("order", id)));
    EXPECT_EQ(finish(store->job_async("order", id)).value().state, Store::JobState::Cancelled);

    store->save(start_chat("order"));
    finish(store->set_labels_async("order", said));
    EXPECT_EQ(finish(store->thread_async("order")).value().labels.dump(), said.dump());
}

namespace {

asio::awaitable<void> take_a_job(Store& store, std::string& job_id) {
    const Store::NextJobOptions options{.wait = 1h};
    auto claim = co_await store.next_job_async(options);
    job_id = claim.value().job()->job_id;
    co_await claim->release_async();
}

}  // namespace

TEST_F(Jobs, ACoroutineWaitsForAJobOrIsCancelled) {
    asio::io_context io;
    std::string cancelled_took, patient_took;
    Task cancelled(io.get_executor(), take_a_job(*store, cancelled_took));
    Task patient(io.get_executor(), take_a_job(*store, patient_took));
    io.poll();
    cancelled.cancel();
    ASSERT_TRUE(poll_until(io, [&] { return cancelled.done(); }));
    EXPECT_TRUE(cancelled.aborted());

    const std::string id = open()->submit("order", said);
    ASSERT_TRUE(poll_until(io, [&] { return patient.done(); }));
    patient.get();
    EXPECT_EQ(patient_took, id);
    EXPECT_EQ(state_of(id), Store::JobState::Done);
}

TEST_F(Jobs, LabelsFilterAndPageThreads) {
    const json hers = json::parse(R"({"owner":"ada"})");
    for (const char* thread_id : {"a", "b", "c"}) store->save(start_chat(thread_id));
    for (const char* thread_id : {"a", "c"}) store->set_labels(thread_id, hers);
    EXPECT_EQ(store->thread("b").value().labels.dump(), "{}");
    EXPECT_FALSE(store->thread("d"));

    Store::ThreadQuery query{
        .limit = 1, .families = true, .labels = hers, .order = Store::Order::Recent};
    const auto first = store->threads(query).at(0);
    query.after = first.thread_id;
    query.after_activity = first.last_activity;
    query.limit = 10;
    const auto rest = store->threads(query);
    ASSERT_EQ(rest.size(), 1u);
    EXPECT_EQ(std::set({first.thread_id, rest[0].thread_id}), std::set<std::string>({"a", "c"}));
    EXPECT_GE(first.last_activity, rest[0].last_activity);
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "object", [&] { store->set_labels("a", json(1)); }));
}

}  // namespace tests
