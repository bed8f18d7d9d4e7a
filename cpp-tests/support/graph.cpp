#include "support/graph.h"

#include <cstdlib>

namespace support {
namespace {

using neograph::json;
using namespace neograph::graph;

class Speaker : public GraphNode {
public:
    Speaker(std::string name, const Graph& graph) : name_(std::move(name)), say_(graph.say) {
        if (name_ == "spread") sends_ = graph.sends;
    }

    asio::awaitable<NodeOutput> run(NodeInput in) override { co_return speak(in.state); }
    std::string get_name() const override { return name_; }

private:
    NodeOutput speak(const GraphState& state) const {
        json messages = json::array();
        messages.push_back(say_(name_, state.get("input")));
        NodeOutput output;
        output.writes.push_back({"messages", std::move(messages)});
        for (const auto& input : sends_)
            output.sends.push_back({"item", json{{"input", input}}, {}});
        return output;
    }

    std::string name_;
    decltype(Graph::say) say_;
    std::vector<std::string> sends_;
};

json definition_of(const Graph& graph) {
    json definition = json::parse(R"({
        "name": "graph", "nodes": {}, "edges": [],
        "channels": {"input": {"reducer": "overwrite"}, "messages": {"reducer": "append"}}})");
    std::vector<std::string> previous{START_NODE};
    const auto connect = [&](const std::string& to) {
        for (const auto& from : previous) {
            definition["edges"].push_back(json{{"from", from}, {"to", to}});
        }
    };
    for (const auto& stage : graph.stages) {
        for (const auto& node : stage) {
            definition["nodes"][node] = json::parse(R"({"type": "speaker"})");
            connect(node);
        }
        previous = stage;
    }
    connect(END_NODE);
    if (!graph.sends.empty()) definition["nodes"]["item"] = json::parse(R"({"type": "speaker"})");
    definition["interrupt_before"] = json(graph.interrupt_before);
    return definition;
}

}  // namespace

std::unique_ptr<GraphEngine> Graph::build(std::shared_ptr<CheckpointStore> store) const {
    // A fan-out on one thread is meant: its nodes do no work, and only the store's calls overlap.
    setenv("NEOGRAPH_SUPPRESS_FANOUT_WARNING", "1", 0);
    auto registry = std::make_shared<GraphRegistry>();
    registry->register_type(
        "speaker",
        [graph = *this](const std::string& name, const json&,
                        const NodeContext&) -> std::unique_ptr<GraphNode> {
            if (name != "child") return std::make_unique<Speaker>(name, graph);
            const std::map<std::string, std::string> passed_down{{"input", "input"}};
            const std::map<std::string, std::string> passed_up{{"messages", "messages"}};
            return std::make_unique<SubgraphNode>(name, graph.child->build(nullptr), passed_down,
                                                  passed_up);
        });
    EngineConfig config;
    config.checkpoint_store = std::move(store);
    EngineResources resources;
    resources.registry = std::move(registry);
    return GraphEngine::build(definition_of(*this), std::move(config), std::move(resources));
}

RunConfig run_config(const std::string& thread_id, const std::string& input) {
    RunConfig config;
    config.thread_id = thread_id;
    config.input["input"] = input;
    return config;
}

}  // namespace support
