// Crosses the library's boundary in each direction: calls, coroutines and exceptions.
#include <neograph/graph/postgres_checkpoint.h>

#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>
#include <string>

#ifndef NEOGRAPH_PG
#error "the host's postgres_checkpoint.h won over ours"
#endif

namespace {

using neograph::json;
using namespace neograph::graph;

void require(bool condition, const char* claim) {
    if (condition) return;
    std::cerr << "not true: " << claim << '\n';
    std::exit(1);
}

Checkpoint sample() {
    Checkpoint cp{};
    cp.id = Checkpoint::generate_id();
    cp.thread_id = cp.id;
    cp.channel_values = json::parse(
        R"({"channels":{"c":{"value":{"zebra":1,"a":"\u0000"},"version":1}},"global_version":1})");
    return cp;
}

std::optional<Checkpoint> load_in_a_coroutine(CheckpointStore& store, const std::string& id) {
    asio::io_context io;
    std::optional<Checkpoint> loaded;
    asio::co_spawn(io, store.load_by_id_async(id),
                   [&](std::exception_ptr error, std::optional<Checkpoint> result) {
                       if (error) std::rethrow_exception(error);
                       loaded = std::move(result);
                   });
    io.run();
    return loaded;
}

bool refuses_an_unknown_keyword() {
    try {
        PostgresCheckpointStore store("no_such_keyword=1");
    } catch (const PostgresCheckpointError& error) {
        return error.kind() == PostgresCheckpointError::Kind::Config;
    }
    return false;
}

}  // namespace

int main() {
    const char* url = std::getenv("DATABASE_URL");
    require(url != nullptr, "DATABASE_URL is set");
    PostgresCheckpointStore store(url, 2);
    const Checkpoint saved = sample();
    store.save(saved);

    const auto latest = store.load_latest(saved.thread_id);
    require(latest && latest->channel_values.dump() == saved.channel_values.dump(),
            "a call loads the saved bytes");
    const auto by_id = load_in_a_coroutine(store, saved.id);
    require(by_id && by_id->channel_values.dump() == saved.channel_values.dump(),
            "a coroutine loads the saved bytes");
#ifdef NEOGRAPH_PG_MANAGED_BUDGETS
    require(!store.requires_managed_budget(saved.thread_id), "a new thread has no budget");
    ManagedBudgetLeaseScope scope;
    scope.thread_id = scope.graph_identity = saved.thread_id;
    scope.original_ceiling = 100;
    store.release_managed_budget_lease(store.acquire_managed_budget_lease(scope, "", ""));
    require(store.requires_managed_budget(saved.thread_id), "a lease obliges its thread");
#endif
    require(refuses_an_unknown_keyword(), "the store's exception is caught by its type");
}
