// Scenarios with many calls in flight, and the real engine.
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>

#include <future>

#include "scenarios.h"
#include "support/graph.h"

namespace bench {
namespace {

using neograph::graph::CheckpointStore;
using neograph::graph::GraphEngine;
using neograph::graph::RunConfig;

/// One writer's share of a burst, built before the clock starts.
struct Writer {
    std::vector<Checkpoint> checkpoints;
    std::vector<double> latencies;
};

void rethrow(std::exception_ptr error) {
    if (error) std::rethrow_exception(error);
}

asio::awaitable<void> save_all(CheckpointStore& store, Writer& writer) {
    for (const Checkpoint& checkpoint : writer.checkpoints) {
        const Stopwatch watch;
        co_await store.save_async(checkpoint);
        writer.latencies.push_back(watch.micros());
    }
}

void save_on_threads(CheckpointStore& store, std::vector<Writer>& writers) {
    std::vector<std::future<void>> running;
    for (Writer& writer : writers) {
        running.push_back(std::async(std::launch::async, [&] {
            for (const Checkpoint& checkpoint : writer.checkpoints) {
                writer.latencies.push_back(timed([&] { store.save(checkpoint); }));
            }
        }));
    }
    for (auto& writer : running) writer.get();
}

void save_in_coroutines(CheckpointStore& store, std::vector<Writer>& writers) {
    asio::io_context io;
    for (Writer& writer : writers) asio::co_spawn(io, save_all(store, writer), rethrow);
    io.run();
}

std::string writer_name(int number) { return "writer-" + std::to_string(number); }

void save_in_bursts(Trial& trial, const Shape& shape, int count, Bursts bursts,
                    void (*save)(CheckpointStore&, std::vector<Writer>&)) {
    const Store store = trial.open();
    const Store reader = trial.open(trial.quick_conninfo);
    std::vector<Thread> threads;
    for (int i = 0; i < count; ++i) threads.emplace_back(writer_name(i), shape);
    for (int burst = 0; burst < bursts.count; ++burst) {
        std::vector<Writer> writers(count);
        for (int i = 0; i < bursts.saves; ++i) {
            writers[i % count].checkpoints.push_back(threads[i % count].next());
        }
        trial.record("save", timed([&] { save(*store, writers); }) / bursts.saves);
        for (const Writer& writer : writers) {
            const Checkpoint& last = writer.checkpoints.back();
            const auto loaded = reader->load_latest(last.thread_id);
            check(loaded && fingerprint(*loaded) == fingerprint(last), "concurrent saves");
            auto& latencies = trial.metrics["save"].latencies;
            latencies.insert(latencies.end(), writer.latencies.begin(), writer.latencies.end());
        }
    }
}

asio::awaitable<void> run_graph(GraphEngine& engine, const RunConfig& config, Samples& samples) {
    const Stopwatch watch;
    co_await engine.run_async(config);
    samples.latencies.push_back(watch.micros());
}

}  // namespace

Scenario threaded_saves(Shape shape, int writers, Bursts bursts) {
    return [=](Trial& trial) {
        if (!trial.peer) return save_in_bursts(trial, shape, writers, bursts, save_on_threads);
        json request;
        for (int i = 0; i < writers; ++i) {
            request["threads"][writer_name(i)] =
                export_steps(writer_name(i), shape, bursts.count * bursts.saves / writers);
        }
        trial.delegate("threaded", std::move(request));
    };
}

Scenario coroutine_saves(Shape shape, int writers, Bursts bursts) {
    return [=](Trial& trial) { save_in_bursts(trial, shape, writers, bursts, save_in_coroutines); };
}

Scenario engine_runs(int stages, int width, int at_once) {
    return [=](Trial& trial) {
        Prose prose("engine");
        std::map<std::string, json> messages;
        support::Graph graph{
            {}, [&](const std::string& node, const json&) { return messages.at(node); }};
        for (int stage = 0; stage < stages; ++stage) {
            auto& nodes = graph.stages.emplace_back();
            for (int i = 0; i < width; ++i) {
                nodes.push_back("node_" + std::to_string(stage) + "_" + std::to_string(i));
                messages.emplace(nodes.back(), prose.message(stage));
            }
        }
        const json expected =
            graph.build(nullptr)->run(support::run_config("", "go")).channel_raw("messages");
        check(expected.size() == messages.size(), "the engine");

        const auto engine = graph.build(trial.open());
        const Store reader = trial.open(trial.quick_conninfo);
        for (int batch = 0; batch < (at_once == 1 ? 6 : 1); ++batch) {
            std::vector<RunConfig> configs;
            for (int i = 0; i < at_once; ++i) {
                configs.push_back(support::run_config(writer_name(batch * at_once + i), "go"));
            }
            asio::io_context io;
            for (const RunConfig& config : configs) {
                asio::co_spawn(io, run_graph(*engine, config, trial.metrics["run"]), rethrow);
            }
            trial.record("run", timed([&] { io.run(); }) / at_once);
            for (const RunConfig& config : configs) {
                const auto loaded = reader->load_latest(config.thread_id);
                check(loaded && loaded->channel_values["channels"]["messages"]["value"] == expected,
                      "an engine run");
            }
        }
    };
}

}  // namespace bench
