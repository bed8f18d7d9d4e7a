// What is measured, and the target of each row.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trial.h"

namespace bench {

struct Work {
    Scenario run;
    /// Whether peers.py can do it too.
    bool peers = false;
    /// Whether it is one channel that changes in part, which a DeltaChannel can hold.
    bool deltas = false;
};

/// One figure: a metric of a scenario, on one store.
struct Cell {
    std::string work;
    std::string metric;
    Subject subject;
};

struct Target {
    /// If set, ours over the baseline must not exceed `factor`. Otherwise the baseline over ours
    /// must reach it.
    bool at_most;
    /// Unset for a row that only informs.
    std::optional<double> factor;
};

struct Row {
    std::string group;
    std::string label;
    Cell baseline;
    Cell ours;
    Target target;
    /// The profile that the target is set for.
    std::string profile = "loopback";

    bool in_bytes() const {
        return ours.metric == "disk" || ours.metric == "wal" || baseline.metric == "payload";
    }
};

const std::map<std::string, Work>& all_work();
std::vector<Row> all_rows();

}  // namespace bench
