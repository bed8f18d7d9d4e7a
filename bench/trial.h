// One store's turn at one scenario, on empty tables.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "support/coprocess.h"
#include "support/database.h"

namespace bench {

enum class Subject {
    Original,
    Compatible,
    Compact,
    Encrypted,
    /// The default storage, with `Durability::Checkpoints`.
    DurableCheckpoints,
    LangGraph,
    DeltaChannel,
    NeoGraph16,
};

/// The stores that peers.py runs.
inline constexpr Subject peers[] = {Subject::LangGraph, Subject::DeltaChannel, Subject::NeoGraph16};

bool is_peer(Subject subject);
std::string name_of(Subject subject);

/// Microseconds or bytes.
struct Samples {
    std::vector<double> values;
    /// Each call's own time, where calls overlap and `values` holds elapsed time over calls.
    std::vector<double> latencies;
};

using Metrics = std::map<std::string, Samples>;
using Store = std::shared_ptr<neograph::graph::CheckpointStore>;

struct Trial {
    Subject subject;
    /// Reaches the database under the profile's conditions.
    std::string conninfo;
    /// Reaches it with no delay, for work that is not timed.
    std::string quick_conninfo;
    support::Sql& sql;
    /// The metrics that the chosen rows need. A scenario may skip the rest.
    std::set<std::string> wanted;
    Metrics& metrics;
    /// peers.py, if the subject is one of its stores.
    support::Coprocess* peer = nullptr;

    /// A new store with default settings, which has nothing cached.
    Store open() const { return open(conninfo); }
    Store open(const std::string& through) const;

    bool wants(const std::string& metric) const { return wanted.contains(metric); }
    void record(const std::string& metric, double value) {
        metrics[metric].values.push_back(value);
    }

    /// Has peers.py do the same work, and records what it measured.
    void delegate(const std::string& work, neograph::json request);
};

using Scenario = std::function<void(Trial&)>;

class Stopwatch {
public:
    double micros() const {
        return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
    }

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point start_ = Clock::now();
};

/// How many microseconds `call` takes.
double timed(const auto& call) {
    const Stopwatch watch;
    call();
    return watch.micros();
}

/// Ends the benchmark if a store gave a wrong result.
void check(bool correct, const char* what);

}  // namespace bench
