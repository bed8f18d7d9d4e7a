// What is measured, and the target of each row.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "trial.h"

namespace bench {

struct Work {
    Scenario run;
    /// Whether peers.py can do it too.
    bool peers = false;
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
    double factor;
};

struct Row {
    std::string group;
    std::string label;
    Cell baseline;
    Cell ours;
    Target target;
    bool in_bytes = false;
};

const std::map<std::string, Work>& all_work();
std::vector<Row> all_rows();

}  // namespace bench
