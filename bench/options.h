// The command line.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "rows.h"

namespace bench {

/// The conditions between the stores and the disk.
struct Profile {
    std::string name;
    std::chrono::microseconds added_round_trip{0};
    std::chrono::microseconds added_commit{0};
};

struct Options {
    std::string server;
    /// Each profile that has rows to run.
    std::vector<std::pair<Profile, std::vector<Row>>> runs;
    int rounds = 3;
    bool ours_only = false;
    std::string python;
    std::string json_path;
};

/// Exits after `--help`, and throws `std::invalid_argument` on a mistake.
Options parse_options(int argc, char** argv);

}  // namespace bench
