// One worker at a time.
#include "support/graph.h"
#include "tasks.h"

namespace tests {

class Claims : public StoreTest {
protected:
    bool is_taken() {
        return fails_with(Kind::Conflict, "", [&] { (void)other->claim("order"); });
    }

    std::shared_ptr<Store> store = open();
    std::shared_ptr<Store> other = open();
};

TEST_F(Claims, AClaimLastsAsLongAsItsObjectWhereverThatMoves) {
    Store::Claim outer;
    {
        auto claim = store->claim("order");
        EXPECT_EQ(claim.thread_id(), "order");
        outer = std::move(claim);
        EXPECT_THROW(claim.check(), std::logic_error);
    }
    EXPECT_TRUE(is_taken());
    outer.check();
    outer = {};
    EXPECT_FALSE(is_taken());
}

TEST_F(Claims, AClaimKeepsItsStoreOpen) {
    const auto sessions = [&] {
        return sql.number(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
            "AND application_name = 'neograph-pg'");
    };
    auto claim = store->claim("order", {.ttl = 1h});
    store.reset();
    EXPECT_TRUE(is_taken());
    claim.check();
    claim = {};
    EXPECT_FALSE(is_taken());
    EXPECT_TRUE(eventually([&] { return sessions() == 2; }));
}

TEST_F(Claims, ClosingAStoreReleasesItsClaims) {
    auto claim = store->claim("order", {.ttl = 1h});
    store->close();
    EXPECT_FALSE(is_taken());
    claim.release();
}

TEST_F(Claims, AClaimAtACheckpointIsRefusedOnceThereIsALaterOne) {
    const Checkpoint shown = start_chat("order");
    store->save(shown);
    EXPECT_EQ(store->threads({}).at(0).latest, shown.id);
    store->claim("order", {.at = shown.id}).release();
    store->save(add_turn(shown));
    const Store::ClaimOptions stale{.at = shown.id};
    EXPECT_TRUE(fails_with(Kind::Conflict, "latest", [&] { (void)store->claim("order", stale); }));
    EXPECT_TRUE(fails_with(Kind::Conflict, "latest",
                           [&] { (void)finish(store->claim_async("order", stale)); }));
    EXPECT_FALSE(is_taken());
}

TEST_F(Claims, OnlyTheHolderResumesARunAndItsSubgraph) {
    const auto say = [](const std::string& node, const json&) { return json(node); };
    const support::Graph child{
        .stages = {{"ask"}, {"pay"}}, .say = say, .interrupt_before = {"pay"}};
    const support::Graph graph{
        .stages = {{"child"}}, .say = say, .child = std::make_shared<support::Graph>(child)};
    ASSERT_TRUE(graph.build(store)->run(support::run_config("order", "pay 999")).interrupted);

    const auto claim = store->claim("order");
    const auto saved = sql.number("SELECT count(*) FROM neograph_checkpoints");
    EXPECT_ANY_THROW(graph.build(other)->resume("order"));
    EXPECT_EQ(sql.number("SELECT count(*) FROM neograph_checkpoints"), saved);
    EXPECT_TRUE(fails_with(Kind::Conflict, "", [&] { other->save(start_chat("order")); }));
    EXPECT_FALSE(graph.build(store)->resume("order").interrupted);
}

namespace {

asio::awaitable<void> claim_and_release(Store& store, bool& held) {
    const std::string thread_id = "order";
    const Store::ClaimOptions options{.wait = 1h};
    Store::Claim claim = co_await store.claim_async(thread_id, options);
    co_await claim.check_async();
    held = true;
    co_await claim.release_async();
}

}  // namespace

TEST_F(Claims, ACoroutineWaitsItsTurnOrIsCancelled) {
    auto first = other->claim("order");
    asio::io_context io;
    bool cancelled_held = false, patient_held = false;
    Task cancelled(io.get_executor(), claim_and_release(*store, cancelled_held));
    Task patient(io.get_executor(), claim_and_release(*store, patient_held));
    io.poll();
    cancelled.cancel();
    ASSERT_TRUE(poll_until(io, [&] { return cancelled.done(); }));
    EXPECT_TRUE(cancelled.aborted());
    EXPECT_FALSE(cancelled_held || patient_held);

    first.release();
    ASSERT_TRUE(poll_until(io, [&] { return patient.done(); }));
    patient.get();
    EXPECT_TRUE(patient_held);
    EXPECT_FALSE(is_taken());
}

}  // namespace tests
