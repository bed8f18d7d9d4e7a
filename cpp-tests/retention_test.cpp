// A run that is paused anywhere ends the same after any prune, expire or convert as without.
#include <neograph/graph/loader.h>

#include <random>

#include "fixture.h"
#include "support/graph.h"

namespace tests {
namespace {

namespace graph = neograph::graph;
using Executions = std::map<std::string, int>;

/// Logs the input. One that asks first pauses the run until it has an answer.
class Counted : public graph::GraphNode {
public:
    Counted(std::string name, bool asks, Executions& executions)
        : name_(std::move(name)), asks_(asks), executions_(executions) {}

    asio::awaitable<graph::NodeOutput> run(graph::NodeInput in) override { co_return log(in); }
    std::string get_name() const override { return name_; }

private:
    graph::NodeOutput log(const graph::NodeInput& in) {
        ++executions_[name_];
        if (asks_ && !in.ctx.resume_value) throw graph::NodeInterrupt("approval");
        json lines = json::array();
        lines.push_back(name_ + (asks_ ? *in.ctx.resume_value : in.state.get("input")).dump());
        graph::NodeOutput output;
        output.writes.push_back({"log", std::move(lines)});
        return output;
    }

    std::string name_;
    bool asks_;
    Executions& executions_;
};

/// A graph, and the edits between its pauses, that depend only on the seed.
class Scenario {
public:
    explicit Scenario(unsigned seed) : random_(seed) {}

    /// The log at the end, and how often each node ran.
    std::pair<std::string, Executions> play(std::shared_ptr<Store> store,
                                            const std::function<void()>& while_paused) {
        const auto engine = build(std::move(store));
        auto result = engine->run(support::run_config("run", "card 4111"));
        for (int pause = 0; result.interrupted; ++pause) {
            if (pause == 200) throw std::runtime_error("the run never ended");
            while (one_in(5)) engine->update_state("run", json{{"input", pause}});
            while_paused();
            result = engine->resume("run", json(pause));
        }
        return {result.output["channels"]["log"]["value"].dump(), executions_};
    }

private:
    bool one_in(unsigned count) { return random_() % count == 0; }

    std::unique_ptr<graph::GraphEngine> build(std::shared_ptr<Store> store) {
        setenv("NEOGRAPH_SUPPRESS_FANOUT_WARNING", "1", 0);
        for (const std::string type : {"note", "ask"}) {
            graph::NodeFactory::instance().register_type(
                type,
                [this, type](const std::string& name, const json&, const graph::NodeContext&) {
                    return std::make_unique<Counted>(name, type == "ask", executions_);
                });
        }
        graph::EngineConfig config;
        config.checkpoint_store = std::move(store);
        return graph::GraphEngine::build(definition("", 0), std::move(config));
    }

    json definition(const std::string& path, int depth) {
        json made = json::parse(R"({
            "name": "graph", "nodes": {}, "edges": [], "interrupt_before": [], "interrupt_after": [],
            "channels": {"input": {"reducer": "overwrite"}, "log": {"reducer": "append"}}})");
        std::vector<std::string> previous{graph::START_NODE};
        const auto connect = [&](const std::string& to) {
            for (const auto& from : previous)
                made["edges"].push_back(json{{"from", from}, {"to", to}});
        };
        for (int stage = (depth == 0 ? 3 : 1) + one_in(2); stage > 0; --stage) {
            std::vector<std::string> names(1 + random_() % (depth == 0 ? 5 : 2));
            for (std::size_t place = 0; place < names.size(); ++place) {
                const auto& name = names[place] = path + "n" + std::to_string(stage * 10 + place);
                made["nodes"][name] = node(name, depth);
                if (one_in(12)) made["interrupt_before"].push_back(name);
                if (one_in(12)) made["interrupt_after"].push_back(name);
                connect(name);
            }
            previous = names;
        }
        connect(graph::END_NODE);
        return made;
    }

    json node(const std::string& name, int depth) {
        if (depth == 2 || !one_in(4)) return json{{"type", one_in(2) ? "ask" : "note"}};
        json child = json::parse(R"({
            "type": "subgraph", "input_map": {"input": "input"}, "output_map": {"log": "log"}})");
        child["definition"] = definition(name, depth + 1);
        return child;
    }

    std::mt19937 random_;
    Executions executions_;
};

}  // namespace

class Retention : public StoreTest, public testing::WithParamInterface<unsigned> {
protected:
    void command(const std::string& arguments) {
        run_program(COMMAND_PROGRAM " --url \"$DATABASE_URL\" " + arguments);
    }

    void do_a_chore() {
        switch (random() % 4) {
            case 0:
                store->prune({.keep_last = 1});
                break;
            case 1:
                store->prune({.keep_last = 1 + random() % 4});
                break;
            case 2:
                command(random() % 2 ? "convert --to compact" : "convert --to compatible");
                break;
            default:
                // Once a thread that was written later has gone, the run's were old enough too.
                store->save(start_chat("bystander"));
                ASSERT_TRUE(eventually([&] {
                    store->expire({.idle = 1ms});
                    return !store->load_latest("bystander");
                }));
        }
    }

    std::mt19937 random{~GetParam()};
    std::shared_ptr<Store> store =
        open({.pool_size = 2, .storage = GetParam() % 2 ? Storage::Compact : Storage::Compatible});
};

INSTANTIATE_TEST_SUITE_P(Seed, Retention, testing::Range(0u, 8u));

TEST_P(Retention, MaintenanceChangesNothingForAPausedRunAndErasureTakesItsSubgraphs) {
    const auto expected = Scenario(GetParam()).play(store, [] {});
    store->delete_thread("run");
    ASSERT_EQ(sql.number("SELECT count(*) FROM neograph_checkpoints"), 0);
    ASSERT_EQ(sql.number("SELECT count(*) FROM neograph_checkpoint_writes"), 0);
    ASSERT_EQ(store->blob_count(), 0u);

    int pauses = 0;
    const auto actual = Scenario(GetParam()).play(store, [&] {
        ++pauses;
        do_a_chore();
    });
    EXPECT_EQ(actual, expected);
    EXPECT_GT(pauses, 0);
    command("verify");
}

}  // namespace tests
