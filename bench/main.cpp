// Runs the stores in alternating rounds, each in a database of its own.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <optional>
#include <thread>

#include "delay_proxy.h"
#include "options.h"
#include "results.h"

namespace bench {
namespace {

using neograph::json;

/// One store's database, under one profile.
class Venue {
public:
    Venue(const std::string& server, const Profile& profile)
        : database_(server), sql_(database_.conninfo()) {
        const std::string set = "ALTER DATABASE " + database_.name() + " SET ";
        sql_.run(set + "synchronous_commit = on;" + set + "commit_siblings = 0;" + set +
                 "commit_delay = " + std::to_string(profile.added_commit.count()));
        if (profile.added_round_trip.count() > 0) {
            proxy_.emplace(sql_.socket(), profile.added_round_trip);
        }
    }

    void run(const Scenario& scenario, Subject subject, const std::set<std::string>& wanted,
             Metrics& metrics, support::Coprocess* peer) {
        // The checkpoint keeps one trial's dirty pages from being written during the next.
        sql_.run("CHECKPOINT");
        const std::string& direct = database_.conninfo();
        Trial trial{subject,
                    proxy_
                        ? support::with_settings(direct, {{"hostaddr", "127.0.0.1"},
                                                          {"host", "localhost"},
                                                          {"port", std::to_string(proxy_->port())}})
                        : direct,
                    support::with_settings(
                        direct, {{"options", "-c synchronous_commit=off -c commit_delay=0"}}),
                    sql_,
                    wanted,
                    metrics,
                    peer};
        if (peer) trial.delegate("create_tables", json::object());
        scenario(trial);
        // Tables left behind would be vacuumed during another store's turn, and add to its WAL.
        sql_.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    }

private:
    support::ScratchDatabase database_;
    support::Sql sql_;
    std::optional<DelayProxy> proxy_;
};

/// For each piece of work, the stores that do it and the metrics wanted of each.
using Plan = std::map<std::string, std::map<Subject, std::set<std::string>>>;

Plan plan_for(const std::vector<Row>& rows, const Options& options) {
    Plan plan;
    plan["floor"][Subject::Original];
    const auto add = [&](const Cell& cell) {
        if (is_peer(cell.subject) && options.python.empty()) return;
        if (options.ours_only && (is_peer(cell.subject) || cell.subject == Subject::Original))
            return;
        plan[cell.work][cell.subject].insert(cell.metric);
    };
    for (const Row& row : rows) {
        add(row.ours);
        add(row.baseline);
        if (row.baseline.subject != Subject::Original) continue;
        const Work& work = all_work().at(row.ours.work);
        for (Subject peer : peers) {
            // A DeltaChannel is written only by a running graph, so its times are not a store's.
            if (peer == Subject::DeltaChannel ? work.deltas && row.in_bytes() : work.peers) {
                add({row.ours.work, row.ours.metric, peer});
            }
        }
    }
    return plan;
}

void show_progress(const std::string& text) {
    if (isatty(STDERR_FILENO)) std::cerr << "\r\033[K" << text << std::flush;
}

json run_profile(const Profile& profile, const std::vector<Row>& rows, const Options& options) {
    std::map<Subject, Venue> venues;
    std::optional<support::Coprocess> python;
    if (!options.python.empty()) python.emplace(std::vector<std::string>{options.python, PEERS_PY});

    Measured measured;
    for (int round = 0; round < options.rounds; ++round) {
        for (const auto& [work, stores] : plan_for(rows, options)) {
            std::vector<std::pair<Subject, std::set<std::string>>> turns(stores.begin(),
                                                                         stores.end());
            if (round % 2 == 1) std::ranges::reverse(turns);
            for (const auto& [subject, wanted] : turns) {
                // Python's stores are slow enough to double the run, so they take one turn.
                if (is_peer(subject) && round != options.rounds / 2) continue;
                show_progress(profile.name + ", round " + std::to_string(round + 1) + ": " + work +
                              ", " + name_of(subject));
                Venue& venue = venues.try_emplace(subject, options.server, profile).first->second;
                try {
                    venue.run(all_work().at(work).run, subject, wanted, measured[{work, subject}],
                              is_peer(subject) ? &*python : nullptr);
                } catch (const std::exception& error) {
                    throw std::runtime_error(work + ", " + name_of(subject) + ": " + error.what());
                }
            }
        }
    }
    show_progress("");
    return summarize(profile.name, rows, measured);
}

std::string processor() {
    std::ifstream cpuinfo("/proc/cpuinfo");
    for (std::string line; std::getline(cpuinfo, line);) {
        if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
    }
    return "an unnamed processor";
}

void run(const Options& options) {
    support::Sql server(options.server);
    if (server.run("SHOW fsync") != "on") {
        throw std::runtime_error("the server has fsync off, so its commits are not durable");
    }
    std::ofstream file;
    if (!options.json_path.empty()) {
        file.open(options.json_path);
        if (!file) throw std::runtime_error("cannot write " + options.json_path);
    }
    const std::string setup = "PostgreSQL " + server.run("SHOW server_version") + ", " +
                              std::to_string(std::thread::hardware_concurrency()) + " cores of " +
                              processor() + ", " + std::to_string(options.rounds) + " round(s).";
    json report{{"setup", setup}, {"profiles", json::array()}};
    report["notes"] = json::array();
    report["notes"].push_back(
        "Where calls overlap, the median is elapsed time over calls, and the p99 is one call's.");
    if (!options.python.empty()) {
        report["notes"].push_back(
            "The figures of LangGraph and NeoGraph 0.16.0 include Python, and are of one round. "
            "DeltaChannel is LangGraph at its smallest, with no snapshots.");
    }
    std::cout << setup << '\n';
    for (const json& note : report["notes"]) std::cout << note.get<std::string>() << std::endl;
    for (const auto& [profile, rows] : options.runs) {
        const json summary = run_profile(profile, rows, options);
        print(summary);
        report["profiles"].push_back(summary);
    }
    if (file.is_open() && !(file << report.dump(2) << std::endl)) {
        throw std::runtime_error("cannot write " + options.json_path);
    }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    try {
        bench::run(bench::parse_options(argc, argv));
    } catch (const std::exception& error) {
        std::cerr << "bench: " << error.what() << '\n';
        return 1;
    }
}
