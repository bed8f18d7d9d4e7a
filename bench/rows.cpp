#include "rows.h"

#include "scenarios.h"

namespace bench {
namespace {

Target times_better(double factor) { return {false, factor}; }
Target at_most(double factor) { return {true, factor}; }

class Table {
public:
    std::vector<Row> rows;
    std::string group;

    void against_original(const std::string& label, const std::string& work,
                          const std::string& metric, Target target,
                          Subject ours = Subject::Compatible) {
        rows.push_back({group,
                        label,
                        {work, metric, Subject::Original},
                        {work, metric, ours},
                        target,
                        metric == "disk" || metric == "wal"});
    }

    /// `work` against the same at ten times the size. Twice the growth of the answer is allowed,
    /// for deeper indexes and colder caches.
    void tenfold(const std::string& label, const std::string& work, const std::string& metric,
                 int answer_growth, Subject ours = Subject::Compatible) {
        rows.push_back({group,
                        label + ": " + metric,
                        {work, metric, ours},
                        {work + " x10", metric, ours},
                        at_most(2.0 * answer_growth)});
    }
};

void add_targets(Table& table) {
    table.group = "targets";
    const auto row = [&](const char* label, const char* work, const char* metric, double factor,
                         Subject ours = Subject::Compatible) {
        table.against_original(label, work, metric, times_better(factor), ours);
    };
    row("6 x 256 B: save, 1 thread", "small", "save", 1.2);
    row("6 x 256 B: save, 8 threads", "threads", "save", 2);
    row("6 x 256 B: save, 64 coroutines", "coroutines", "save", 3.5);
    row("6 x 256 B: load_latest", "small", "load_latest", 4);
    row("6 x 256 B: load_by_id among 6,000", "small", "load_by_id", 5);
    row("6 x 256 B: list of 100", "small", "list", 10);
    row("put_writes", "housekeeping", "put_writes", 1.8);
    row("delete_thread", "housekeeping", "delete_thread", 1.3);
    row("get_writes", "housekeeping", "get_writes", 1);
    row("clear_writes", "housekeeping", "clear_writes", 1);
    row("8 x 64 KiB: save", "large", "save", 3);
    row("8 x 64 KiB: load_by_id", "large", "load_by_id", 3);
    row("chat: save", "chat", "save", 4);
    row("chat: cold load_latest", "chat", "load_latest", 3);
    row("chat: list of 100", "chat", "list", 8);
    table.against_original("chat: on disk", "chat", "disk", at_most(1.1));
    row("compact chat: save", "chat", "save", 12, Subject::Compact);
    row("compact chat: cold load_latest", "chat", "load_latest", 3, Subject::Compact);
    row("compact chat: on disk", "chat", "disk", 35, Subject::Compact);
    row("compact chat: WAL", "chat", "wal", 35, Subject::Compact);
    row("engine, 40 steps: one run", "engine", "run", 1.6);
    row("engine, 40 steps: 32 runs at once", "engine x32", "run", 2.5);
}

void add_shapes(Table& table) {
    table.group = "shapes";
    const Target no_slower = times_better(1);
    table.against_original("stateless worker: load and save", "stateless", "request", no_slower);
    table.against_original("stateless worker: the save alone", "stateless", "save", no_slower);
    table.against_original("compact stateless worker: load and save", "stateless", "request",
                           no_slower, Subject::Compact);
    for (const std::string work :
         {"sliding window", "edit in mid-list", "200 channels", "10 MB value", "all changing"}) {
        for (const std::string metric : {"save", "load_latest"}) {
            table.against_original(work + ": " + metric, work, metric, no_slower);
        }
    }
    table.against_original("engine, 32-way fan-out", "fan-out", "run", no_slower);
}

void add_growth(Table& table) {
    table.group = "growth";
    for (const char* metric : {"save", "load_latest", "load_by_id", "list"}) {
        table.tenfold("1,000 to 10,000 threads of 100", "many threads", metric, 1);
        table.tenfold("3,000 to 30,000 steps in a thread", "long thread", metric, 1);
    }
    for (const char* metric : {"save", "load_latest"}) {
        table.tenfold("chat, 100 to 1,000 turns", "short chat", metric, 10);
        table.tenfold("compact chat, 300 to 3,000 turns", "chat", metric, 10, Subject::Compact);
    }
}

void add_memory(Table& table) {
    for (const std::string work : {"50 MB string", "30 MB chat"}) {
        for (const std::string metric : {"save", "next_save", "load"}) {
            table.rows.push_back({"memory",
                                  work + ": " + metric,
                                  {work, "payload", Subject::Compatible},
                                  {work, metric, Subject::Compatible},
                                  at_most(4),
                                  true});
        }
    }
}

std::map<std::string, Work> make_work() {
    const Shape small = rotating(6, 256);
    const auto small_series = [&](int steps, int threads, int other_threads) {
        return series({small, steps, threads, other_threads, 300, 10});
    };
    return {
        {"floor", {bare_server()}},
        {"small", {small_series(100, 6, 54), true}},
        {"threads", {threaded_saves(small, 8), true}},
        {"coroutines", {coroutine_saves(small, 64)}},
        {"housekeeping", {housekeeping(), true}},
        {"large", {series({rotating(8, 64 << 10), 60}), true}},
        {"chat", {series({chat(), 300}), true}},
        {"engine", {engine_runs(40, 1, 1)}},
        {"engine x32", {engine_runs(40, 1, 32)}},
        {"stateless", {stateless_workers(), true}},
        {"sliding window", {series({sliding_window(40), 60}), true}},
        {"edit in mid-list", {series({edited_list(100), 40}), true}},
        {"200 channels", {series({rotating(200, 256), 60}), true}},
        {"10 MB value", {series({.shape = rotating(1, 10'000'000), .steps = 2, .loads = 2}), true}},
        {"all changing", {series({rotating(8, 4096, 8), 60}), true}},
        {"fan-out", {engine_runs(1, 32, 1)}},
        {"many threads", {small_series(100, 6, 994)}},
        {"many threads x10", {small_series(100, 6, 9994)}},
        {"long thread", {small_series(3000, 1, 0)}},
        {"long thread x10", {small_series(30'000, 1, 0)}},
        {"short chat", {series({chat(), 100})}},
        {"short chat x10", {series({chat(), 1000})}},
        {"chat x10", {series({chat(), 3000})}},
        {"50 MB string", {peak_memory(rotating(1, 50'000'000))}},
        {"30 MB chat", {peak_memory(chat(20'000))}},
    };
}

}  // namespace

const std::map<std::string, Work>& all_work() {
    static const auto work = make_work();
    return work;
}

std::vector<Row> all_rows() {
    Table table;
    add_targets(table);
    add_shapes(table);
    add_growth(table);
    add_memory(table);
    return table.rows;
}

}  // namespace bench
