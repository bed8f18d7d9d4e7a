// Scenarios that make one call at a time.
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "scenarios.h"

namespace bench {
namespace {

using neograph::graph::PendingWrite;

constexpr int list_limit = 100;

/// The last `list_limit` checkpoints of a thread, oldest first.
struct Saved {
    std::string thread_id;
    std::vector<std::pair<std::string, std::size_t>> fingerprints;
    std::size_t content = 0;
};

Saved save_thread(const std::string& id, const Series& series, const auto& save) {
    Saved saved{id, {}};
    Thread thread(id, series.shape);
    for (int step = 0; step < series.steps; ++step) {
        const Checkpoint& checkpoint = thread.next();
        save(checkpoint);
        if (step >= series.steps - list_limit) {
            saved.fingerprints.emplace_back(checkpoint.id, fingerprint(checkpoint));
        }
    }
    saved.content = thread.prose().bytes_made();
    return saved;
}

std::string thread_name(const char* kind, int number) { return kind + std::to_string(number); }

std::vector<Saved> fill(const Trial& trial, const Series& series) {
    std::vector<Saved> saved(series.other_threads);
    const Store store = trial.open(trial.quick_conninfo);
    const int writers = std::min(series.other_threads, 32);
    std::vector<std::future<void>> running;
    for (int writer = 0; writer < writers; ++writer) {
        running.push_back(std::async(std::launch::async, [&, writer] {
            for (int i = writer; i < series.other_threads; i += writers) {
                saved[i] = save_thread(thread_name("other-", i), series,
                                       [&](const Checkpoint& cp) { store->save(cp); });
            }
        }));
    }
    for (auto& writer : running) writer.get();
    return saved;
}

json export_threads(const char* kind, int count, const Series& series) {
    json threads = json::object();
    for (int i = 0; i < count; ++i) {
        threads[thread_name(kind, i)] =
            export_steps(thread_name(kind, i), series.shape, series.steps);
    }
    return threads;
}

void read_back(Trial& trial, const Series& series, const std::vector<Saved>& saved) {
    const Store reader = trial.open();
    std::mt19937 random(1);
    const auto pick = [&](const auto& items) -> auto& { return items[random() % items.size()]; };
    const auto repeats = [&](const char* metric, int times) {
        // One call is made in any case, to check what was saved.
        return trial.wants(metric) ? times : 1;
    };
    for (int i = repeats("load_latest", series.loads); i > 0; --i) {
        const Saved& thread = pick(saved);
        std::optional<Checkpoint> loaded;
        trial.record("load_latest", timed([&] { loaded = reader->load_latest(thread.thread_id); }));
        check(loaded && fingerprint(*loaded) == thread.fingerprints.back().second, "load_latest");
    }
    for (int i = repeats("load_by_id", series.loads); i > 0; --i) {
        const auto& expected = pick(pick(saved).fingerprints);
        std::optional<Checkpoint> loaded;
        trial.record("load_by_id", timed([&] { loaded = reader->load_by_id(expected.first); }));
        check(loaded && fingerprint(*loaded) == expected.second, "load_by_id");
    }
    for (int i = trial.wants("list") ? series.lists : 0; i > 0; --i) {
        const Saved& thread = pick(saved);
        std::vector<Checkpoint> listed;
        trial.record("list", timed([&] { listed = reader->list(thread.thread_id, list_limit); }));
        check(std::equal(listed.begin(), listed.end(), thread.fingerprints.rbegin(),
                         thread.fingerprints.rend(),
                         [](const auto& cp, const auto& expected) {
                             return fingerprint(cp) == expected.second;
                         }),
              "list");
    }
}

void read_cold(Trial& trial, const Series& series, const Saved& thread) {
    if (!trial.wants("open") && !trial.wants("first_load")) return;
    for (int i = 0; i < series.opens; ++i) {
        Store store;
        std::optional<Checkpoint> loaded;
        trial.record("open", timed([&] { store = trial.open(); }));
        trial.record("first_load", timed([&] { loaded = store->load_latest(thread.thread_id); }));
        check(loaded && fingerprint(*loaded) == thread.fingerprints.back().second, "a first load");
    }
}

/// Records what `write` adds to the log and to the tables, indexes included.
void measure_space(Trial& trial, const auto& write) {
    const auto bytes = [&](const char* query) {
        return static_cast<double>(trial.sql.number(query));
    };
    const char* log = "SELECT pg_current_wal_insert_lsn() - '0/0'";
    const char* tables =
        "SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class "
        "WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace";
    const double log_before = bytes(log);
    const double tables_before = bytes(tables);
    write();
    trial.record("wal", bytes(log) - log_before);
    trial.record("disk", bytes(tables) - tables_before);
}

/// A field of /proc/self/status, in bytes.
double process_status(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field)) return 1024 * std::stod(line.substr(field.size()));
    }
    throw std::runtime_error("/proc/self/status has no " + field);
}

double peak_growth(const auto& call) {
    malloc_trim(0);
    // Writing 5 resets the process's high-water mark: see proc(5).
    if (!(std::ofstream("/proc/self/clear_refs") << 5 << std::flush)) {
        throw std::runtime_error("cannot write /proc/self/clear_refs");
    }
    const double before = process_status("VmRSS:");
    call();
    return process_status("VmHWM:") - before;
}

}  // namespace

Scenario bare_server() {
    return [](Trial& trial) {
        support::Sql sql(trial.conninfo);
        sql.run(
            "CREATE TABLE bare (value text); PREPARE nothing AS SELECT 1;"
            "PREPARE put AS INSERT INTO bare VALUES (" +
            sql.quote(Prose("bare").text(256)) + ")");
        for (const auto& [metric, statement] : {std::pair("round_trip", "EXECUTE nothing"),
                                                std::pair("durable_insert", "EXECUTE put")}) {
            const std::string text = statement;
            for (int i = 0; i < 200; ++i) trial.record(metric, timed([&] { sql.run(text); }));
        }
    };
}

Scenario series(Series series) {
    return [=](Trial& trial) {
        if (trial.peer) {
            json request{{"loads", series.loads}, {"lists", series.lists}, {"opens", series.opens}};
            request["threads"] = export_threads("thread-", series.threads, series);
            request["other_threads"] = export_threads("other-", series.other_threads, series);
            return measure_space(trial, [&] { trial.delegate("series", std::move(request)); });
        }
        std::vector<Saved> saved = fill(trial, series);
        const Store writer = trial.open();
        measure_space(trial, [&] {
            for (int i = 0; i < series.threads; ++i) {
                saved.push_back(
                    save_thread(thread_name("thread-", i), series, [&](const Checkpoint& cp) {
                        trial.record("save", timed([&] { writer->save(cp); }));
                    }));
            }
        });
        trial.record("content", static_cast<double>(saved.back().content * series.threads));
        read_back(trial, series, saved);
        read_cold(trial, series, saved.back());
    };
}

Scenario housekeeping() {
    return [](Trial& trial) {
        const Series series{.shape = rotating(6, 256), .steps = 10, .other_threads = 100};
        constexpr int tasks = 3;
        const std::string value = Prose("write").text(256);
        if (trial.peer) {
            json request{{"tasks", tasks}, {"value", value}};
            request["other_threads"] = export_threads("other-", series.other_threads, series);
            return trial.delegate("housekeeping", std::move(request));
        }
        const std::vector<Saved> saved = fill(trial, series);
        const Store writer = trial.open();
        const Store reader = trial.open();
        PendingWrite write{"", "s1:agent", "agent", json::array(), json(), json::array(), 1, 1};
        write.writes.push_back(json{{"value", value}, {"channel", "channel_0"}});
        for (const Saved& thread : saved) {
            const std::string& id = thread.thread_id;
            const std::string& parent = thread.fingerprints.back().first;
            for (int task = 0; task < tasks; ++task) {
                write.task_id = "task-" + std::to_string(task);
                trial.record("put_writes", timed([&] { writer->put_writes(id, parent, write); }));
            }
            std::vector<PendingWrite> loaded;
            trial.record("get_writes", timed([&] { loaded = reader->get_writes(id, parent); }));
            check(loaded.size() == tasks && loaded.back().writes == write.writes, "get_writes");
            trial.record("clear_writes", timed([&] { writer->clear_writes(id, parent); }));
            check(reader->get_writes(id, parent).empty(), "clear_writes");
            trial.record("delete_thread", timed([&] { writer->delete_thread(id); }));
            check(!reader->load_latest(id), "delete_thread");
        }
    };
}

Scenario stateless_workers() {
    return [](Trial& trial) {
        const Shape shape = chat(130);
        constexpr int requests = 40;
        if (trial.peer) {
            json request;
            request["threads"]["chat"] = export_steps("chat", shape, 1 + requests);
            return trial.delegate("stateless", std::move(request));
        }
        const Store workers[] = {trial.open(), trial.open()};
        Thread thread("chat", shape);
        const Checkpoint* checkpoint = &thread.next();
        workers[1]->save(*checkpoint);
        for (int request = 0; request < requests; ++request) {
            // The other worker made the last save, so this one knows only what it loads.
            const Store& worker = workers[request % 2];
            std::optional<Checkpoint> loaded;
            const double load = timed([&] { loaded = worker->load_latest("chat"); });
            check(loaded && fingerprint(*loaded) == fingerprint(*checkpoint), "load_latest");
            thread.continue_from(std::move(*loaded));
            checkpoint = &thread.next();
            const double save = timed([&] { worker->save(*checkpoint); });
            trial.record("save", save);
            trial.record("request", load + save);
        }
    };
}

Scenario peak_memory(Shape shape) {
    return [=](Trial& trial) {
        const Store writer = trial.open();
        const Store reader = trial.open();
        Thread thread("large", shape);
        const Checkpoint* checkpoint = nullptr;
        for (const char* metric : {"save", "next_save"}) {
            checkpoint = &thread.next();
            trial.record(metric, peak_growth([&] { writer->save(*checkpoint); }));
        }
        std::optional<Checkpoint> loaded;
        trial.record("load", peak_growth([&] { loaded = reader->load_latest("large"); }));
        check(loaded && fingerprint(*loaded) == fingerprint(*checkpoint), "load_latest");
        trial.record("payload", static_cast<double>(checkpoint->channel_values.dump().size()));
    };
}

}  // namespace bench
