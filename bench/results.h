// From samples to medians, ratios and verdicts.
#pragma once

#include <neograph/json.h>

#include <map>
#include <string>
#include <vector>

#include "rows.h"

namespace bench {

/// The samples of every round, by work and subject.
using Measured = std::map<std::pair<std::string, Subject>, Metrics>;

/// One profile's part of the JSON report.
neograph::json summarize(const std::string& profile, const std::vector<Row>& rows,
                         const Measured& measured);

/// Prints what `summarize` returned as a table.
void print(const neograph::json& summary);

}  // namespace bench
