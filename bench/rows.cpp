#include "rows.h"

#include "scenarios.h"

namespace bench {
namespace {

Target times_better(double factor) { return {false, factor}; }
Target at_most(double factor) { return {true, factor}; }

const Target no_slower = times_better(1);
const Target no_target{false, std::nullopt};

/// The ways in which one channel changes in part, each for 240 steps.
const std::vector<std::pair<std::string, Shape>> changes{
    {"growing list", chat()},
    {"sliding window", sliding_window(60)},
    {"removal in mid-list", thinned_list(60)},
    {"list in an object", nested_chat()},
    {"edit in 1 of 60 files", edited_files(60)}};

class Table {
public:
    std::vector<Row> rows;
    std::string group;

    void compare(const std::string& label, const std::string& work, const std::string& metric,
                 Target target, Subject ours = Subject::Compatible,
                 Subject baseline = Subject::Original) {
        rows.push_back({group, label, {work, metric, baseline}, {work, metric, ours}, target});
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
        table.compare(label, work, metric, times_better(factor), ours);
    };
    row("6 x 256 B: save, 1 thread", "small", "save", 1.3);
    row("6 x 256 B: save, 8 threads", "threads", "save", 1.6);
    row("6 x 256 B: save, 64 coroutines", "coroutines", "save", 4);
    row("6 x 256 B: load_latest", "small", "load_latest", 4);
    table.compare("6 x 256 B: first load on a new store", "small", "first_load", no_target);
    row("6 x 256 B: load_by_id among 6,000", "small", "load_by_id", 5);
    row("6 x 256 B: list of 100", "small", "list", 10);
    row("put_writes", "housekeeping", "put_writes", 1.8);
    row("delete_thread", "housekeeping", "delete_thread", 1);
    row("get_writes", "housekeeping", "get_writes", 1);
    row("clear_writes", "housekeeping", "clear_writes", 1);
    row("8 x 64 KiB: save", "large", "save", 3);
    row("8 x 64 KiB: load_by_id", "large", "load_by_id", 3);
    row("chat: save", "chat", "save", 4);
    table.compare("chat: opening a store", "chat", "open", no_target);
    row("chat: first load on a new store", "chat", "first_load", 2);
    row("chat: warm load_latest", "chat", "load_latest", 3);
    row("chat: list of 100", "chat", "list", 8);
    table.compare("chat: on disk", "chat", "disk", at_most(1.25));
    table.compare("chat: WAL", "chat", "wal", {true, std::nullopt});
    row("compact chat: save", "chat", "save", 12, Subject::Compact);
    row("compact chat: first load on a new store", "chat", "first_load", 2, Subject::Compact);
    row("compact chat: warm load_latest", "chat", "load_latest", 3, Subject::Compact);
    for (const auto& [metric, label] :
         {std::pair("disk", "compact chat: on disk"), std::pair("wal", "compact chat: WAL")}) {
        row(label, "chat", metric, 60, Subject::Compact);
        table.compare(label + std::string(", against DeltaChannel"), "chat", metric,
                      times_better(2), Subject::Compact, Subject::DeltaChannel);
    }
    row("engine, 40 steps: one run", "engine", "run", 1.9);
    row("engine, 40 steps: 32 runs at once", "engine x32", "run", 2.7);
    row("engine, 2 ms commits: Durability::Checkpoints", "engine", "run", 2.3,
        Subject::DurableCheckpoints);
    table.rows.back().profile = "slow-commit";
    row("engine, 2 ms commits: one run", "engine", "run", 1.45);
    table.rows.back().profile = "slow-commit";
    row("engine, 2 ms commits: 32 runs at once", "engine x32", "run", 2.3);
    table.rows.back().profile = "slow-commit";
    row("2 ms commits: 64 compact chats of 450 kB save at once", "long chats", "save", 12,
        Subject::Compact);
    table.rows.back().profile = "slow-commit";
    row("engine, 1 ms link: one run", "engine", "run", 1.45);
    table.rows.back().profile = "network";
}

void add_changes(Table& table) {
    table.group = "changes";
    for (const auto& [work, shape] : changes) {
        const std::string compact = "compact " + work;
        table.compare(compact + ": on disk", work, "disk", no_target, Subject::Compact);
        table.compare(compact + ": on disk, against content", work, "disk", at_most(2.5),
                      Subject::Compact, Subject::Compact);
        table.rows.back().baseline.metric = "content";
        table.compare(compact + ": WAL", work, "wal", no_target, Subject::Compact);
        table.compare(compact + ": save", work, "save", times_better(6), Subject::Compact);
        table.compare(compact + ": warm load_latest", work, "load_latest", times_better(2),
                      Subject::Compact);
        table.compare(compact + ": first load", work, "first_load", no_target, Subject::Compact);
        table.compare(work + ": on disk", work, "disk", at_most(1.25));
        table.compare(work + ": WAL", work, "wal", {true, std::nullopt});
        table.compare(work + ": save", work, "save", no_slower);
        table.compare(work + ": warm load_latest", work, "load_latest", no_slower);
    }
    for (const auto& [work, name] : {std::pair("all changing", "new values of 4 KiB"),
                                     std::pair("large", "new values of 64 KiB")}) {
        const std::string label = name + std::string(": on disk");
        table.compare(label, work, "disk", {true, std::nullopt});
        table.compare(label + ", against 0.16.0", work, "disk", at_most(1), Subject::Compatible,
                      Subject::NeoGraph16);
    }
}

void add_encryption(Table& table) {
    table.group = "encryption";
    for (const std::string work : {"chat", "edit in 1 of 60 files"}) {
        const auto row = [&](const char* name, const char* metric, double factor) {
            table.compare("encrypted " + work + ": " + name, work, metric, at_most(factor),
                          Subject::Encrypted, Subject::Compact);
        };
        row("on disk", "disk", 1.1);
        row("WAL", "wal", 1.1);
        row("save", "save", 1.2);
        row("warm load_latest", "load_latest", 1.2);
        row("first load", "first_load", 1.2);
    }
}

void add_shapes(Table& table) {
    table.group = "shapes";
    table.compare("stateless worker: load and save", "stateless", "request", no_slower);
    table.compare("stateless worker: the save alone", "stateless", "save", no_slower);
    table.compare("compact stateless worker: load and save", "stateless", "request", no_slower,
                  Subject::Compact);
    for (const std::string work :
         {"window of 40", "edit in mid-list", "200 channels", "10 MB value", "all changing"}) {
        for (const std::string metric : {"save", "load_latest"}) {
            table.compare(work + ": " + metric, work, metric, no_slower);
        }
    }
    for (const auto& [work, metric] :
         {std::pair("housekeeping", "delete_thread"), std::pair("200 channels", "save"),
          std::pair("200 channels", "load_latest"), std::pair("large", "save"),
          std::pair("10 MB value", "save"), std::pair("all changing", "save")}) {
        table.compare(std::string("compact ") + work + ": " + metric, work, metric, no_slower,
                      Subject::Compact);
    }
    table.compare("engine, 32-way fan-out", "fan-out", "run", no_slower);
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
                                  at_most(4)});
        }
    }
}

std::map<std::string, Work> make_work() {
    const Shape small = rotating(6, 256);
    const auto small_series = [&](int steps, int threads, int other_threads) {
        return series({small, steps, threads, other_threads, 300, 10});
    };
    std::map<std::string, Work> work{
        {"floor", {bare_server()}},
        {"small", {small_series(100, 6, 54), true}},
        {"threads", {threaded_saves(small, 8), true}},
        {"coroutines", {coroutine_saves(small, 64)}},
        {"long chats", {coroutine_saves(chat(300), 64, {.count = 5, .saves = 128})}},
        {"housekeeping", {housekeeping(), true}},
        {"large", {series({rotating(8, 64 << 10), 60}), true}},
        {"chat", {series({chat(), 300}), true, true}},
        {"engine", {engine_runs(40, 1, 1)}},
        {"engine x32", {engine_runs(40, 1, 32)}},
        {"stateless", {stateless_workers(), true}},
        {"window of 40", {series({sliding_window(40, 40), 60}), true}},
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
    for (const auto& [name, shape] : changes) work[name] = {series({shape, 240}), true, true};
    return work;
}

}  // namespace

const std::map<std::string, Work>& all_work() {
    static const auto work = make_work();
    return work;
}

std::vector<Row> all_rows() {
    Table table;
    add_targets(table);
    add_changes(table);
    add_shapes(table);
    add_encryption(table);
    add_growth(table);
    add_memory(table);
    return table.rows;
}

}  // namespace bench
