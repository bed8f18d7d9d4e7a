// A step of the engine takes two commits, and nobody can tell that from three.
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <mutex>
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

/// Four steps: a node, a fan-out, Sends and a node. `ran` is told what each node says.
Graph every_kind_of_step(std::function<void(const std::string&)> ran) {
    const auto say = [ran](const std::string& node, const json& input) {
        ran(entry(node, input).get<std::string>());
        return entry(node, input);
    };
    return {{{"open"}, {"left", "right"}, {"spread"}, {"close"}}, say, {}, nullptr, {"1", "2"}};
}

// The events of that graph's run are each node's end, which is just before its put, and the answer
// to each write. The first step puts nothing, so its save is the second event, and from there a run
// can be resumed. The fan-out has six events and the Sends have eight, counting save and clear.
constexpr int first_point = 2, last_point = first_point + 6 + 8;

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

/// The parameter says whether NeoGraph's own store is the one that resumes.
class CrashedSteps : public StoreTest, public testing::WithParamInterface<bool> {
protected:
    static void check_resuming(const std::string& conninfo, int point, const Answered& answered) {
        SCOPED_TRACE("after a crash at point " + std::to_string(point));
        const std::string thread_id = std::to_string(point), whole = thread_id + " whole";
        const auto theirs = open_original(conninfo);
        Names all, once;
        const Graph undisturbed = every_kind_of_step([&](auto& said) { all.push_back(said); });
        const auto expected = undisturbed.build(theirs)->run(run_config(whole, "x"));

        std::shared_ptr<CheckpointStore> store = theirs;
        if (!GetParam()) store = std::make_shared<Store>(conninfo, 1);
        ASSERT_EQ(store->list(thread_id).size(), answered.saves);
        const Checkpoint latest = store->load_latest(thread_id).value();
        const auto keep = [&](const json& messages) {
            for (const auto& said : messages) once.push_back(said.get<std::string>());
        };
        keep(latest.channel_values["channels"]["messages"]["value"]);
        for (const auto& write : store->get_writes(thread_id, latest.id)) {
            for (const auto& change : write.writes) keep(change["value"]);
        }
        // The first node needs no put. One that was on its way at the crash may be kept too.
        EXPECT_GE(once.size(), 1 + answered.puts);
        auto left = pending(*store, thread_id), left_by_them = pending(*theirs, whole);
        left.pop_back();
        left_by_them.resize(left.size());
        EXPECT_EQ(left, left_by_them) << "of the steps that were saved";

        const Graph resumed = every_kind_of_step([&](auto& said) { once.push_back(said); });
        EXPECT_EQ(resumed.build(store)->resume(thread_id).channel_raw("messages"),
                  expected.channel_raw("messages"));
        std::ranges::sort(all);
        std::ranges::sort(once);
        EXPECT_EQ(once, all) << "each task was kept or has run now, and none both";
        EXPECT_EQ(pending(*store, thread_id), pending(*theirs, whole));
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
    EXPECT_EQ(answered.clears, 2u) << "the last point ends the second whole step";
    munmap(shared, sizeof(Answered));
}

TEST_P(CrashedSteps, TheServerCrashesAtEachPoint) {
    Cluster server;
    for (int point = first_point; point <= last_point; ++point) {
        Answered answered;
        EXPECT_THROW(run_until(server.conninfo(), point, [&] { server.crash(); }, answered), Error);
        server.start();
        check_resuming(server.conninfo(), point, answered);
    }
}

}  // namespace tests::steps
