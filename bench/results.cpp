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

json summarize(const Row& row, const Measured& measured) {
    json result{{"group", row.group},
                {"label", row.label},
                {"unit", row.in_bytes ? "bytes" : "microseconds"},
                {"at_most", row.target.at_most},
                {"target", row.target.factor},
                {"baseline", figure(measured, row.baseline)},
                {"ours", figure(measured, row.ours)}};
    for (Subject peer : {Subject::LangGraph, Subject::NeoGraph16}) {
        const bool compared = row.baseline.subject == Subject::Original;
        result[name_of(peer)] =
            compared ? figure(measured, {row.ours.work, row.ours.metric, peer}) : json();
    }
    if (!result["baseline"].is_null()) {
        const auto baseline = result["baseline"]["median"].get<double>();
        const auto ours = result["ours"]["median"].get<double>();
        const double ratio = row.target.at_most ? ours / baseline : baseline / ours;
        result["ratio"] = json(ratio);
        result["met"] =
            json(row.target.at_most ? ratio <= row.target.factor : ratio >= row.target.factor);
    }
    return result;
}

std::string show(const json& row, const char* column, const char* statistic) {
    const bool bytes = row["unit"] == json("bytes");
    if (row[column].is_null() || (bytes && statistic == std::string("p99"))) return "-";
    const auto value = row[column][statistic].get<double>();
    return bytes ? format("%.2f MB", value / 1e6) : format("%.0f", value);
}

void print_line(const std::string& label, const std::vector<std::string>& columns) {
    std::printf("%-48s", label.c_str());
    for (const auto& column : columns) std::printf(" %9s", column.c_str());
    std::printf("\n");
}

void print_heading(const std::string& group) {
    const bool growth = group == "growth";
    const char* baseline = growth ? "before" : group == "memory" ? "payload" : "original";
    std::printf("\n");
    print_line(group, {baseline, "p99", growth ? "after" : "ours", "p99", "ratio", "target", "",
                       "LangGraph", "0.16.0"});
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
        const bool judged = row.contains("met");
        const char* target = row["at_most"].get<bool>() ? "<= %g" : ">= %g";
        const char* verdict = row.value("met", false) ? "met" : "MISSED";
        print_line(row["label"].get<std::string>(),
                   {show(row, "baseline", "median"), show(row, "baseline", "p99"),
                    show(row, "ours", "median"), show(row, "ours", "p99"),
                    judged ? format("%.2f", row["ratio"].get<double>()) : "-",
                    format(target, row["target"].get<double>()), judged ? verdict : "",
                    show(row, "langgraph", "median"), show(row, "neograph-0.16", "median")});
    }
    std::fflush(stdout);
}

}  // namespace bench
