// Small graphs for the real engine.
#pragma once

#include <neograph/graph/engine.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace support {

/// A graph with two channels: "input" is overwritten and "messages" is appended to.
struct Graph {
    /// Every node of a stage runs after every node of the stage before.
    std::vector<std::vector<std::string>> stages;
    /// What a node appends to "messages", given its name and the value of "input".
    std::function<neograph::json(const std::string& node, const neograph::json& input)> say;
    std::vector<std::string> interrupt_before = {};
    /// What a node named "child" runs as a subgraph.
    std::shared_ptr<const Graph> child = nullptr;
    /// What a node named "spread" sends, each as the "input" of one run of a node named "item".
    std::vector<std::string> sends = {};

    std::unique_ptr<neograph::graph::GraphEngine> build(
        std::shared_ptr<neograph::graph::CheckpointStore> store) const;
};

/// A run of `thread_id` that starts with `input` in the channel of that name.
neograph::graph::RunConfig run_config(const std::string& thread_id, const std::string& input);

}  // namespace support
