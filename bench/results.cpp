#include "results.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace bench {
namespace {

using neograph::json;

/// The nearest-rank percentile, so of fewer than 100 samples the p99 is the largest.
double percentile(std::vector<double> values, double fraction) {
    std::sort(values.begin(), values.end());
    const auto rank = std::ceil(fraction * static_cast<double>(values.size()));
    return values[static_cast<std::size_t>(rank) - 1];
}

/// Null if the cell was not measured.
json figure(const Measured& measured, const Cell& cell) {
    const auto metrics = measured.find({cell.work, cell.subject});
    if (metrics == measured.end() || !metrics->second.contains(cell.metric)) return json();
    const auto& [values, latencies] = metrics->second.at(cell.metric);
    return json{{"median", percentile(values, 0.5)},
                {"p99", percentile(latencies.empty() ? values : latencies, 0.99)},
                {"samples", values.size()}};
}

std::string format(const char* pattern, double value) {
    char text[32];
    std::snprintf(text, sizeof text, pattern, value);
    return text;
}

/// What a row's baseline is, in a word.
std::string against(const Row& row) {
    if (row.baseline.metric != row.ours.metric) return row.baseline.metric;
    return row.baseline.work != row.ours.work ? "a tenth" : name_of(row.baseline.subject);
}

/// What a reader should know of a row beside its verdict.
json flags(const Row& row, const json& result) {
    json flags = json::array();
    const auto beats_ours = [&](const json& other, const char* statistic) {
        return !other.is_null() &&
               other[statistic].get<double>() < result["ours"][statistic].get<double>();
    };
    if (row.baseline.subject == Subject::Original && !row.in_bytes() &&
        beats_ours(result["baseline"], "p99")) {
        flags.push_back(json("p99 worse than 0.12.1's"));
    }
    for (Subject peer : peers) {
        if (beats_ours(result["peers"][name_of(peer)], "median")) {
            flags.push_back(json(name_of(peer) + " ahead"));
        }
    }
    return flags;
}

json summarize(const Row& row, const Measured& measured) {
    const auto& [at_most, factor] = row.target;
    json result{{"group", row.group},
                {"label", row.label},
                {"unit", row.in_bytes() ? "bytes" : "microseconds"},
                {"against", against(row)},
                {"at_most", at_most},
                {"target", factor ? json(*factor) : json()},
                {"baseline", figure(measured, row.baseline)},
                {"ours", figure(measured, row.ours)}};
    result["peers"] = json::object();
    for (Subject peer : peers) {
        const bool compared = row.baseline.subject == Subject::Original;
        result["peers"][name_of(peer)] =
            compared ? figure(measured, {row.ours.work, row.ours.metric, peer}) : json();
    }
    if (!result["baseline"].is_null()) {
        const auto baseline = result["baseline"]["median"].get<double>();
        const auto ours = result["ours"]["median"].get<double>();
        const double ratio = at_most ? ours / baseline : baseline / ours;
        result["ratio"] = json(ratio);
        if (factor) result["met"] = json(at_most ? ratio <= *factor : ratio >= *factor);
    }
    result["flags"] = flags(row, result);
    return result;
}

std::string show(const json& row, const json& figure, const char* statistic) {
    const bool bytes = row["unit"] == json("bytes");
    if (figure.is_null() || (bytes && statistic == std::string("p99"))) return "-";
    const auto value = figure[statistic].get<double>();
    return bytes ? format("%.0f kB", value / 1e3) : format("%.0f", value);
}

void print_line(const std::string& label, const std::vector<std::string>& columns) {
    std::printf("%-56s", label.c_str());
    for (const auto& column : columns) std::printf(" %9s", column.c_str());
    std::printf("\n");
}

void print_heading(const std::string& group) {
    std::vector<std::string> columns{"baseline", "p99", "ours", "p99", "ratio", "target", ""};
    for (Subject peer : peers) columns.push_back(name_of(peer).substr(0, 9));
    std::printf("\n");
    print_line(group, columns);
}

void print_row(const json& row) {
    const std::string bound = row["at_most"].get<bool>() ? "<= " : ">= ";
    std::vector<std::string> columns{
        show(row, row["baseline"], "median"),
        show(row, row["baseline"], "p99"),
        show(row, row["ours"], "median"),
        show(row, row["ours"], "p99"),
        row.contains("ratio") ? format("%.2f", row["ratio"].get<double>()) : "-",
        row["target"].is_null() ? "-" : bound + format("%g", row["target"].get<double>()),
        !row.contains("met")     ? ""
        : row["met"].get<bool>() ? "met"
                                 : "MISSED"};
    for (Subject peer : peers) columns.push_back(show(row, row["peers"][name_of(peer)], "median"));
    for (const json& flag : row["flags"]) columns.push_back("[" + flag.get<std::string>() + "]");
    print_line(row["label"].get<std::string>(), columns);
}

}  // namespace

json summarize(const std::string& profile, const std::vector<Row>& rows, const Measured& measured) {
    json summary{{"profile", profile}, {"rows", json::array()}};
    for (const char* metric : {"round_trip", "durable_insert"}) {
        summary[metric] = figure(measured, {"floor", metric, Subject::Original});
    }
    for (const Row& row : rows) summary["rows"].push_back(summarize(row, measured));
    return summary;
}

void print(const json& summary) {
    std::printf("\n== %s: medians in microseconds. Floor: round trip %.0f, durable insert %.0f\n",
                summary["profile"].get<std::string>().c_str(),
                summary["round_trip"]["median"].get<double>(),
                summary["durable_insert"]["median"].get<double>());
    std::string group;
    for (const json& row : summary["rows"]) {
        if (row["group"] != json(group)) print_heading(group = row["group"].get<std::string>());
        print_row(row);
    }
    std::fflush(stdout);
}

}  // namespace bench
