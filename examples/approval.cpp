// A travel request that waits for a person's approval, and outlives the process that made it.
// scripts/demo runs it. Nothing here is particular to neograph-pg: that choice is made in CMake.
//
//   start -> intake -+-> budget ---+-> approval -> booking -> end
//                    +-> calendar -+
//                    +-> policy ---+

#include <neograph/graph/engine.h>
#include <neograph/graph/loader.h>
#include <neograph/graph/node.h>
#include <neograph/graph/postgres_checkpoint.h>
#include <unistd.h>

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <memory>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

namespace {

using neograph::json;
using namespace neograph::graph;

constexpr const char* kGraph = R"({
    "name": "travel",
    "channels": {
        "city": {"reducer": "overwrite"},
        "euros": {"reducer": "overwrite"},
        "checks": {"reducer": "append"},
        "status": {"reducer": "overwrite"}
    },
    "nodes": {
        "intake": {"type": "intake"},
        "budget": {"type": "check"},
        "calendar": {"type": "check"},
        "policy": {"type": "check"},
        "approval": {"type": "approval"},
        "booking": {"type": "booking"}
    },
    "edges": [
        {"from": "__start__", "to": "intake"},
        {"from": "intake", "to": "budget"},
        {"from": "intake", "to": "calendar"},
        {"from": "intake", "to": "policy"},
        {"from": "budget", "to": "approval"},
        {"from": "calendar", "to": "approval"},
        {"from": "policy", "to": "approval"},
        {"from": "approval", "to": "booking"},
        {"from": "booking", "to": "__end__"}
    ]
})";

void report(const std::string& text) {
    std::cout << "[process " + std::to_string(getpid()) + "] " + text + "\n" << std::flush;
}

std::string trip(const NodeInput& in) {
    return in.state.get("city").get<std::string>() + " for " + in.state.get("euros").dump() +
           " EUR";
}

ChannelWrite intake(const std::string&, const NodeInput& in) {
    return {"status", json("requested " + trip(in))};
}

ChannelWrite check(const std::string& name, const NodeInput& in) {
    return {"checks", json::array({json(name + " allows " + trip(in))})};
}

ChannelWrite approval(const std::string&, const NodeInput& in) {
    if (!in.ctx.resume_value) throw NodeInterrupt(trip(in));
    return {"status", json("approved " + trip(in))};
}

ChannelWrite booking(const std::string&, const NodeInput& in) {
    const auto checks = std::to_string(in.state.get("checks").size());
    return {"status", json("booked " + trip(in) + " after " + checks + " checks")};
}

using Work = ChannelWrite (*)(const std::string& name, const NodeInput& in);

class Step : public GraphNode {
public:
    Step(std::string name, Work work) : name_(std::move(name)), work_(work) {}

    asio::awaitable<NodeOutput> run(NodeInput in) override {
        NodeOutput out;
        out.writes.push_back(work_(name_, in));
        report(name_ + ": " + out.writes.back().value.dump());
        co_return out;
    }

    std::string get_name() const override { return name_; }

private:
    std::string name_;
    Work work_;
};

void register_step(const std::string& type, Work work) {
    NodeFactory::instance().register_type(
        type, [work](const std::string& name, const json&, const NodeContext&) {
            return std::make_unique<Step>(name, work);
        });
}

/// The store outlives `main`, as it does in many servers.
std::shared_ptr<PostgresCheckpointStore> store;

std::unique_ptr<GraphEngine> open_engine(const std::string& url) {
    register_step("intake", intake);
    register_step("check", check);
    register_step("approval", approval);
    register_step("booking", booking);
    EngineConfig config;
    config.worker_count = 3;
    store = std::make_shared<PostgresCheckpointStore>(url);
    config.checkpoint_store = store;
    return GraphEngine::build(json::parse(kGraph), std::move(config));
}

void request(GraphEngine& engine, const std::string& thread, const std::string& city, int euros) {
    RunConfig config;
    config.thread_id = thread;
    config.input = {{"city", city}, {"euros", euros}};
    const RunResult result = engine.run(config);
    if (!result.interrupted) return;
    report("waiting for approval of " + result.interrupt_value.value("reason", ""));
    // A server would go on serving here, until a deployment or a crash ended it.
    pause();
}

void print_history(const GraphEngine& engine, const std::string& thread) {
    const auto row = [](const auto& step, const auto& node, const auto& phase, const auto& status) {
        std::cout << std::left << std::setw(6) << step << std::setw(10) << node << std::setw(16)
                  << phase << status << '\n';
    };
    row("step", "node", "phase", "status");
    const auto history = engine.get_state_history(thread);
    for (const Checkpoint& cp : history | std::views::reverse) {
        row(cp.step, cp.current_node, to_string(cp.interrupt_phase),
            cp.channel_values["channels"]["status"]["value"].dump());
    }
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> args(argv + 1, argv + argc);
    const char* url = std::getenv("DATABASE_URL");
    if (url && args.size() == 4 && args[0] == "request") {
        request(*open_engine(url), args[1], args[2], std::stoi(args[3]));
    } else if (url && args.size() == 2 && args[0] == "approve") {
        open_engine(url)->resume(args[1], json("approved"));
    } else if (url && args.size() == 2 && args[0] == "history") {
        print_history(*open_engine(url), args[1]);
    } else {
        std::cerr << "Usage: DATABASE_URL=... approval request THREAD CITY EUROS\n"
                     "       DATABASE_URL=... approval approve THREAD\n"
                     "       DATABASE_URL=... approval history THREAD\n";
        return 2;
    }
} catch (const std::exception& error) {
    std::cerr << "approval: " << error.what() << '\n';
    return 1;
}
