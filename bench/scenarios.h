// The kinds of work. Each comment names the metrics that a scenario records.
#pragma once

#include "data.h"
#include "trial.h"

namespace bench {

/// "round_trip" and "durable_insert", with no store.
Scenario bare_server();

struct Series {
    Shape shape;
    int steps = 100;
    /// Threads whose saves are timed, one call at a time.
    int threads = 1;
    /// Threads that are saved first, only to fill the tables.
    int other_threads = 0;
    int loads = 30;
    int lists = 1;
    /// Stores that are opened for one load each.
    int opens = 7;
};

/// "save", "disk", "wal" and the distinct "content"; through a second store "load_latest",
/// "load_by_id" and "list"; and through new stores "open" and "first_load".
Scenario series(Series series);

/// "put_writes", "get_writes", "clear_writes" and "delete_thread".
Scenario housekeeping();

/// "request" and "save": two stores take turns to load a chat, add a turn and save it.
Scenario stateless_workers();

/// Concurrent saves are timed in bursts, each of which is built before its clock starts.
struct Bursts {
    int count = 12;
    int saves = 768;
};

/// "save", by `writers` threads or by as many coroutines on one thread.
Scenario threaded_saves(Shape shape, int writers, Bursts bursts = {});
Scenario coroutine_saves(Shape shape, int writers, Bursts bursts = {});

/// "run": the engine on `stages` stages of `width` appending nodes, with `at_once` runs in flight.
Scenario engine_runs(int stages, int width, int at_once);

/// "payload", and the growth of the process during "save", "next_save" and "load".
Scenario peak_memory(Shape shape);

}  // namespace bench
