// A step of the engine takes two commits, and nobody can tell that from three.
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "cluster.h"
#include "support/graph.h"
#include "support/original.h"
#include "tasks.h"

namespace tests::steps {

using support::Graph;
using support::open_original;
using support::run_config;
using Names = std::vector<std::string>;

json entry(const std::string& node, const json& input) {
    return json(node + ":" + input.get<std::string>());
}

/// The tasks whose writes are kept, for each of a thread's checkpoints from the first.
std::vector<Names> pending(CheckpointStore& store, const std::string& thread_id) {
    Names parents{""};
    for (const auto& saved : store.list(thread_id)) parents.insert(parents.begin() + 1, saved.id);
    std::vector<Names> tasks;
    for (const auto& parent : parents) {
        Names& kept = tasks.emplace_back();
        for (const auto& write : store.get_writes(thread_id, parent)) kept.push_back(write.task_id);
        std::ranges::sort(kept);
    }
    return tasks;
}

FOR_EACH_STORAGE(Steps);

TEST_P(Steps, ARunMakesTwoCommitsAStep) {
    Graph graph{{}, entry};
    for (int step = 0; step < 10; ++step) graph.stages.push_back({"n" + std::to_string(step)});
    graph.build(writer)->run(run_config("run", "x"));
    // The first step has no checkpoint to put its write after, so it only saves.
    EXPECT_EQ(writer->stats().batches, 1u + 2 * 9);
}

TEST_P(Steps, OnlyPutsAndSavesReachTheServerFromFanOutsSendsAndSubgraphs) {
    const auto child = std::make_shared<Graph>(Graph{{{"m"}, {"n"}}, entry});
    const Graph graph{
        {{"a"}, {"b", "c", "d"}, {"spread"}, {"child"}}, entry, {}, child, {"1", "2"}};
    const auto theirs = open_original(database.conninfo());
    EXPECT_EQ(graph.build(writer)->run(run_config("ours", "x")).channel_raw("messages"),
              graph.build(theirs)->run(run_config("theirs", "x")).channel_raw("messages"));
    // The puts of one step may share a commit, so this counts what the commits carried.
    const unsigned puts = 8, saves = 6;
    EXPECT_EQ(writer->stats().batched_writes, puts + saves);
    EXPECT_EQ(pending(*reader, "ours"), pending(*theirs, "theirs"));
}

TEST_P(Steps, ARunThatStopsAndBranchesFindsTheWritesThatItWouldInTheirs) {
    const auto theirs = open_original(database.conninfo());
    // A fan-out meets trouble, and the run is resumed, and then branched from where it stopped.
    const auto story = [&](std::shared_ptr<CheckpointStore> store, const std::string& thread_id,
                           const std::string& trouble) {
        std::map<std::string, int> runs;
        const auto say = [&](const std::string& node, const json& input) {
            if (++runs[node] == 1 && node == "c") {
                if (trouble == "failure") throw std::runtime_error("down");
                if (trouble == "node interrupt") throw neograph::graph::NodeInterrupt("approve");
            }
            return entry(node, input);
        };
        const Names before = trouble == "interrupt before" ? Names{"c"} : Names{};
        const auto engine = Graph{{{"a"}, {"b", "c"}, {"d"}}, say, before}.build(store);
        if (trouble == "failure") {
            EXPECT_THROW(engine->run(run_config(thread_id, "x")), std::runtime_error);
        } else {
            EXPECT_TRUE(engine->run(run_config(thread_id, "x")).interrupted);
        }
        const std::string stopped_at = reader->load_latest(thread_id).value().id;
        std::vector<std::vector<Names>> seen{pending(*reader, thread_id)};
        const std::string resumed = engine->resume(thread_id).channel_raw("messages").dump();
        seen.push_back(pending(*reader, thread_id));
        const auto runs_before_branching = runs;
        neograph::graph::RunConfig config;
        config.thread_id = thread_id;
        const auto branched = engine->resume_from(config, stopped_at).channel_raw("messages");
        seen.push_back(pending(*reader, thread_id));
        return std::tuple(seen, resumed, runs_before_branching, branched.dump(), runs);
    };
    for (const std::string trouble : {"failure", "node interrupt", "interrupt before"}) {
        EXPECT_EQ(story(writer, trouble, trouble), story(theirs, "their " + trouble, trouble))
            << trouble;
    }
}

TEST_P(Steps, AProgramThatPutsAndSavesByItselfStillGetsItsWrites) {
    const auto check = [&](const std::string& task_id, bool as_coroutines) {
        const Checkpoint parent = start_chat(task_id), child = add_turn(parent);
        PendingWrite write = pending_write(task_id);
        write.step = child.step;
        writer->save(parent);
        if (as_coroutines) {
            finish(writer->put_writes_async(task_id, parent.id, write));
            finish(writer->save_async(child));
        } else {
            writer->put_writes(task_id, parent.id, write);
            writer->save(child);
        }
        EXPECT_EQ(describe(finish(writer->get_writes_async(task_id, parent.id))),
                  Names{describe(write)});
        EXPECT_EQ(describe(reader->get_writes(task_id, parent.id)), Names{describe(write)});
        writer->clear_writes(task_id, parent.id);
        EXPECT_TRUE(reader->get_writes(task_id, parent.id).empty());
    };
    check("blocking", false);
    check("coroutines", true);
    check("s2:named as the engine would", false);
    check("s2:copied from an engine's thread", true);
}

/// Steps of a node, a fan-out, Sends, a subgraph and a node. `ran` is told what each node says.
Graph every_kind_of_step(std::function<void(const std::string&)> ran) {
    const auto say = [ran](const std::string& node, const json& input) {
        ran(entry(node, input).get<std::string>());
        return entry(node, input);
    };
    const auto child = std::make_shared<Graph>(Graph{{{"first"}, {"second"}}, say});
    return {{{"open"}, {"left", "right"}, {"spread"}, {"child"}, {"close"}},
            say,
            {},
            child,
            {"1", "2"}};
}

// The events of that graph's run are each node's end, which is just before its put, and the answer
// to each write. The first step puts nothing, so its save is the second event, and from there a run
// can be resumed. The fan-out has six events and the Sends have eight, counting save and clear.
// The subgraph's own two steps have two and four, and its parent then puts, saves and clears.
constexpr int first_point = 2, last_point = first_point + 6 + 8 + (2 + 4 + 3);

struct Answered {
    std::size_t puts = 0, saves = 0, clears = 0;
};

/// Runs the graph on the thread named after `point`, and calls `crash` in the event of that number.
void run_until(const std::string& conninfo, int point, const std::function<void()>& crash,
               Answered& answered) {
    std::mutex one_at_a_time;
    int events = 0;
    const auto happened = [&](std::string_view event) {
        const std::lock_guard lock(one_at_a_time);
        answered.puts += event == "put_writes";
        answered.saves += event == "save";
        answered.clears += event == "clear_writes";
        if (++events == point) crash();
    };
    const auto on_call = [&](const Store::CallReport& call) {
        const auto name = call.operation;
        const bool writes = name == "put_writes" || name == "save" || name == "clear_writes";
        if (writes && call.outcome == "ok") happened(name);
    };
    const Store::Options options{.pool_size = 2, .on_call = on_call};
    every_kind_of_step(happened)
        .build(std::make_shared<Store>(conninfo, options))
        ->run(run_config(std::to_string(point), "x"));
}

/// The ids of a thread and, if that has saved anything, of its subgraph's.
Names family(const std::string& conninfo, const std::string& thread_id) {
    Store::ThreadQuery query;
    query.family_of = thread_id;
    Names ids;
    for (const auto& thread : Store(conninfo, 1).threads(query)) ids.push_back(thread.thread_id);
    return ids;
}

/// Adds the messages in a thread's latest checkpoint, and in the pending writes that follow that.
void add_messages(CheckpointStore& store, const std::string& thread_id, std::set<std::string>& to) {
    const auto add = [&](const json& messages) {
        for (const auto& said : messages) to.insert(said.get<std::string>());
    };
    const Checkpoint latest = store.load_latest(thread_id).value();
    add(latest.channel_values["channels"]["messages"]["value"]);
    for (const auto& write : store.get_writes(thread_id, latest.id)) {
        for (const auto& change : write.writes) add(change["value"]);
    }
}

/// The parameter says whether NeoGraph's own store is the one that resumes.
class CrashedSteps : public StoreTest, public testing::WithParamInterface<bool> {
protected:
    static void check_resuming(const std::string& conninfo, int point, const Answered& answered) {
        SCOPED_TRACE("after a crash at point " + std::to_string(point));
        const std::string thread_id = std::to_string(point), whole = thread_id + " whole";
        const auto theirs = open_original(conninfo);
        Names all;
        const Graph undisturbed = every_kind_of_step([&](auto& said) { all.push_back(said); });
        const auto expected = undisturbed.build(theirs)->run(run_config(whole, "x"));

        std::shared_ptr<CheckpointStore> store = theirs;
        if (!GetParam()) store = std::make_shared<Store>(conninfo, 1);
        const Names members = family(conninfo, thread_id), their_members = family(conninfo, whole);
        std::size_t saves = 0;
        // A set, because a subgraph hands its messages up to its parent when it ends.
        std::set<std::string> kept;
        for (std::size_t nth = 0; nth < members.size(); ++nth) {
            saves += store->list(members[nth]).size();
            add_messages(*store, members[nth], kept);
            auto left = pending(*store, members[nth]);
            auto left_by_them = pending(*theirs, their_members.at(nth));
            left.pop_back();
            left_by_them.resize(left.size());
            EXPECT_EQ(left, left_by_them) << "of the steps that were saved";
        }
        ASSERT_EQ(saves, answered.saves);
        // Each graph's first node needs no put, and the subgraph's put in its parent adds no
        // message. A put that was on its way at the crash may be kept too.
        EXPECT_GE(kept.size(), std::min(all.size() - 1, answered.puts + members.size()));

        Names once(kept.begin(), kept.end());
        const Graph resumed = every_kind_of_step([&](auto& said) { once.push_back(said); });
        EXPECT_EQ(resumed.build(store)->resume(thread_id).channel_raw("messages"),
                  expected.channel_raw("messages"));
        std::ranges::sort(all);
        std::ranges::sort(once);
        EXPECT_EQ(once, all) << "each task was kept or has run now, and none both";
        EXPECT_EQ(pending(*store, thread_id), pending(*theirs, whole));
        EXPECT_EQ(pending(*store, family(conninfo, thread_id).at(1)),
                  pending(*theirs, their_members.at(1)));
    }
};

INSTANTIATE_TEST_SUITE_P(, CrashedSteps, testing::Bool(),
                         [](const auto& run) { return run.param ? "Theirs" : "Ours"; });

TEST_P(CrashedSteps, AWorkerIsKilledAtEachPoint) {
    void* shared =
        mmap(nullptr, sizeof(Answered), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(shared, MAP_FAILED);
    Answered& answered = *new (shared) Answered;
    const auto others = database.backends();
    for (int point = first_point; point <= last_point; ++point) {
        answered = {};
        const pid_t worker = fork();
        ASSERT_NE(worker, -1);
        if (worker == 0) {
            // The engine seeds its ids once for each thread, so this one would repeat the parent's.
            const auto die = [] { raise(SIGKILL); };
            std::thread([&] { run_until(database.conninfo(), point, die, answered); }).join();
            std::_Exit(0);
        }
        int status = 0;
        ASSERT_EQ(waitpid(worker, &status, 0), worker);
        ASSERT_TRUE(testing::KilledBySignal(SIGKILL)(status)) << "at point " << point;
        ASSERT_TRUE(eventually([&] { return database.backends() == others; }));
        check_resuming(database.conninfo(), point, answered);
    }
    EXPECT_EQ(answered.clears, 4u) << "the last point ends the step that holds the subgraph";
    munmap(shared, sizeof(Answered));
}

TEST_P(CrashedSteps, TheServerCrashesAtEachPoint) {
    Cluster server;
    for (int point = first_point; point <= last_point; ++point) {
        Answered answered;
        const auto run = [&] {
            try {
                run_until(server.conninfo(), point, [&] { server.crash(); }, answered);
            } catch (const neograph::graph::NodeExecutionError& in_subgraph) {
                // The engine reports whatever a subgraph throws as the failure of its node.
                std::rethrow_exception(in_subgraph.cause());
            }
        };
        EXPECT_THROW(run(), Error);
        server.start();
        check_resuming(server.conninfo(), point, answered);
    }
}

}  // namespace tests::steps
