// The real GraphEngine on this store.
#include "fixture.h"
#include "support/graph.h"

namespace tests {
namespace {

using support::Graph;
using support::run_config;

json name_and_input(const std::string& node, const json& input) {
    return json(node + ":" + input.get<std::string>());
}

std::string messages_in(const std::optional<Checkpoint>& checkpoint) {
    return values_of(checkpoint)["messages"];
}

}  // namespace

FOR_EACH_STORAGE(Engine);

TEST_P(Engine, ASecondRunOnAThreadResumesItsOwnValues) {
    const Graph graph{{{"draft"}, {"send"}}, name_and_input, {"send"}};
    std::vector<std::string> paused_at;
    for (const std::string input : {"first", "second"}) {
        const auto paused = graph.build(writer)->run(run_config("thread", input));
        ASSERT_TRUE(paused.interrupted);
        paused_at.push_back(paused.checkpoint_id);
        EXPECT_EQ(graph.build(reader)->resume("thread").channel_raw("messages"),
                  json::array({"draft:" + input, "send:" + input}));
    }
    EXPECT_EQ(messages_in(reader->load_by_id(paused_at[0])), R"(["draft:first"])");
    EXPECT_EQ(messages_in(reader->load_by_id(paused_at[1])), R"(["draft:second"])");
}

TEST_P(Engine, BranchesFromOneCheckpointKeepTheirOwnValues) {
    std::string mood;
    const Graph graph{{{"ask"}, {"answer"}, {"close"}},
                      [&](const std::string& node, const json&) { return json(node + mood); },
                      {"answer"}};
    const auto engine = graph.build(writer);
    const std::string fork = engine->run(run_config("thread", "")).checkpoint_id;
    const auto branch = [&](const char* with) {
        mood = with;
        neograph::graph::RunConfig config;
        config.thread_id = "thread";
        return engine->resume_from(config, fork).checkpoint_id;
    };
    const std::string calm = branch(".");
    const std::string loud = branch("!");

    EXPECT_EQ(messages_in(reader->load_by_id(calm)), R"(["ask","answer.","close."])");
    EXPECT_EQ(messages_in(reader->load_by_id(loud)), R"(["ask","answer!","close!"])");
    EXPECT_EQ(reader->load_latest("thread").value().id, loud);
}

TEST_P(Engine, NodesThatFinishedBeforeAFailureAreReplayedAndNotRunAgain) {
    std::map<std::string, int> runs;
    const json reply = json::parse(R"({"zebra":"a\u0000b","a":-0.0})");
    const Graph graph{{{"plan"}, {"a_steady", "b_flaky"}},
                      [&](const std::string& node, const json&) {
                          if (++runs[node] == 1 && node == "b_flaky")
                              throw std::runtime_error("down");
                          return node == "a_steady" ? reply : json(node);
                      }};
    EXPECT_THROW(graph.build(writer)->run(run_config("thread", "")), std::runtime_error);
    const std::string parent = reader->load_latest("thread").value().id;
    ASSERT_EQ(reader->get_writes("thread", parent).size(), 1u);

    const auto result = graph.build(reader)->resume("thread");
    EXPECT_EQ(result.channel_raw("messages"), json::array({"plan", reply, "b_flaky"}));
    EXPECT_EQ(runs, (std::map<std::string, int>{{"plan", 1}, {"a_steady", 1}, {"b_flaky", 2}}));
    EXPECT_TRUE(reader->get_writes("thread", parent).empty());
}

TEST_P(Engine, ASubgraphResumesFromItsOwnInterrupt) {
    int drafts = 0;
    const auto say = [&](const std::string& node, const json& input) {
        drafts += node == "draft";
        return name_and_input(node, input);
    };
    const Graph child{{{"draft"}, {"send"}}, say, {"send"}};
    const Graph parent{{{"open"}, {"child"}, {"close"}}, say, {}, std::make_shared<Graph>(child)};
    ASSERT_TRUE(parent.build(writer)->run(run_config("thread", "x")).interrupted);

    EXPECT_EQ(parent.build(reader)->resume("thread").channel_raw("messages").dump(),
              R"(["open:x","draft:x","send:x","close:x"])");
    EXPECT_EQ(drafts, 1);
}

TEST_P(Engine, AWideFanOutOnWorkerThreadsLoadsAsItEnded) {
    Graph graph{{{"split"}, {}, {"join"}}, name_and_input};
    for (int i = 0; i < 32; ++i) graph.stages[1].push_back("worker_" + std::to_string(i));
    const auto engine = graph.build(writer);
    engine->set_worker_count(4);
    const json messages = engine->run(run_config("thread", "x")).channel_raw("messages");

    EXPECT_EQ(messages.size(), 34u);
    EXPECT_EQ(messages_in(reader->load_latest("thread")), messages.dump());
    EXPECT_EQ(sql.number("SELECT count(*) FROM neograph_checkpoint_writes"), 0);
}

TEST_P(Engine, ExpireKeepsTheSubgraphThreadsOfALiveParent) {
    const Graph leaf{{{"leaf"}}, name_and_input};
    const Graph middle{{{"enter"}, {"child"}}, name_and_input, {}, std::make_shared<Graph>(leaf)};
    const Graph root{{{"child"}, {"end"}}, name_and_input, {}, std::make_shared<Graph>(middle)};
    const auto thread_ids = [&] {
        std::vector<std::string> ids;
        for (const auto& thread : reader->threads({})) ids.push_back(thread.thread_id);
        return ids;
    };
    // Children's ids frame their parent's with its length in bytes.
    const std::string live = "4:café";
    root.build(writer)->run(run_config(live, "x"));
    const auto family = thread_ids();
    ASSERT_EQ(family.size(), 3u);
    root.build(writer)->run(run_config(live + " closed", "x"));
    sql.run(
        "UPDATE neograph_checkpoints SET ngpg_saved_at = now() - interval '2 hours' "
        "WHERE thread_id <> " +
        sql.quote(live));

    EXPECT_EQ(writer->expire({.idle = 1h}).threads, 3u);
    EXPECT_EQ(thread_ids(), family);
}

}  // namespace tests
