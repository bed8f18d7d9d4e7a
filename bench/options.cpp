#include "options.h"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

namespace bench {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

constexpr const char* usage = R"(Times this store against NeoGraph 0.12.1's on one server.

  --profile NAME  loopback, network (1 ms more for a round trip), slow-commit (2 ms more for a
                  commit) or all. By default each row runs where its target is set
  --group NAME    targets, changes, shapes and encryption (the defaults), growth, memory or all
  --only TEXT     only the rows whose label contains TEXT
  --list          print the chosen rows, and run nothing
  --rounds N      how many turns each store takes (3)
  --ours-only     run no other store, for profiling
  --python PATH   add LangGraph and NeoGraph 0.16.0, with a Python that has requirements.txt
  --json FILE     also write the results to FILE, for report.py

--profile, --group and --only can be repeated. NEOGRAPH_TEST_POSTGRES_URL names the server and a
superuser. The benchmark creates and drops its own databases there, and forces checkpoints.
)";

const std::vector<Profile> profiles{{"loopback"}, {"network", 1ms}, {"slow-commit", 0ms, 2ms}};

/// The `items` whose `field` is one of `names`.
template <typename Item>
std::vector<Item> choose(std::vector<Item> items, std::string Item::* field, const Words& names,
                         const std::string& option) {
    for (const auto& name : names) {
        const auto named = [&](const Item& item) { return item.*field == name; };
        if (name != "all" && std::ranges::none_of(items, named)) {
            throw std::invalid_argument(option + " has no choice named '" + name + "'");
        }
    }
    std::erase_if(items, [&](const Item& item) {
        return std::ranges::count(names, item.*field) + std::ranges::count(names, "all") == 0;
    });
    return items;
}

/// A row's target holds under one profile. Elsewhere ours must be no slower, and the rows that the
/// profile cannot change are left out.
std::vector<Row> rows_under(const Profile& profile, const std::vector<Row>& rows, bool guests) {
    std::vector<Row> chosen;
    for (Row row : rows) {
        if (row.profile != profile.name) {
            const std::string& metric = row.ours.metric;
            const bool reads = metric.find("load") != std::string::npos || metric == "open" ||
                               metric == "list" || metric == "get_writes";
            if (!guests || row.profile != "loopback" || row.target.at_most || row.in_bytes() ||
                (reads && profile.added_commit.count() > 0)) {
                continue;
            }
            if (row.target.factor) row.target.factor = 1;
        }
        chosen.push_back(row);
    }
    return chosen;
}

[[noreturn]] void list_rows(const Options& options) {
    for (const auto& [profile, rows] : options.runs) {
        for (const Row& row : rows) {
            std::cout << profile.name << '\t' << row.group << '\t' << row.label << '\n';
        }
    }
    std::exit(0);
}

int parse_rounds(std::string_view text) {
    int rounds = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, rounds).ptr != end || rounds < 1) {
        throw std::invalid_argument("--rounds takes a whole number of 1 or more");
    }
    return rounds;
}

}  // namespace

Options parse_options(int argc, char** argv) {
    static const option known[] = {
        {"profile", required_argument, nullptr, 'p'}, {"group", required_argument, nullptr, 'g'},
        {"only", required_argument, nullptr, 'o'},    {"list", no_argument, nullptr, 'l'},
        {"rounds", required_argument, nullptr, 'r'},  {"ours-only", no_argument, nullptr, 'u'},
        {"python", required_argument, nullptr, 'y'},  {"json", required_argument, nullptr, 'j'},
        {"help", no_argument, nullptr, 'h'},          {}};
    Options options;
    Words profile_names, groups, filters;
    bool list = false;
    for (int code; (code = getopt_long(argc, argv, "h", known, nullptr)) != -1;) {
        if (code == '?') throw std::invalid_argument("--help lists the options");
        if (code == 'p') profile_names.push_back(optarg);
        if (code == 'g') groups.push_back(optarg);
        if (code == 'o') filters.push_back(optarg);
        if (code == 'l') list = true;
        if (code == 'r') options.rounds = parse_rounds(optarg);
        if (code == 'u') options.ours_only = true;
        if (code == 'y') options.python = optarg;
        if (code == 'j') options.json_path = optarg;
        if (code == 'h') {
            std::cout << usage;
            std::exit(0);
        }
    }
    if (optind < argc) {
        throw std::invalid_argument(std::string("unexpected argument '") + argv[optind] + "'");
    }
    if (groups.empty()) groups = {"targets", "changes", "shapes", "encryption"};
    auto rows = choose(all_rows(), &Row::group, groups, "--group");
    std::erase_if(rows, [&](const Row& row) {
        return !filters.empty() && std::ranges::none_of(filters, [&](const std::string& filter) {
            return row.label.find(filter) != std::string::npos;
        });
    });
    const bool named = !profile_names.empty();
    for (const Profile& profile :
         choose(profiles, &Profile::name, named ? profile_names : Words{"all"}, "--profile")) {
        auto chosen = rows_under(profile, rows, named);
        if (!chosen.empty()) options.runs.emplace_back(profile, std::move(chosen));
    }
    if (options.runs.empty()) {
        throw std::invalid_argument("no row matches --group, --profile and --only together");
    }
    if (list) list_rows(options);

    const char* server = std::getenv("NEOGRAPH_TEST_POSTGRES_URL");
    if (!server) throw std::invalid_argument("no server is named: run scripts/bench");
    options.server = server;
    return options;
}

}  // namespace bench
