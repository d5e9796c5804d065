// Turns and log summaries as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "ops/history.h"
#include "ops/log_summary.h"

namespace cordon::cli {

Json turn_json(const ops::TurnInfo& turn);
std::string history_json(const std::vector<ops::TurnInfo>& turns);
std::string log_summary_json(const ops::LogSummary& summary);

}  // namespace cordon::cli
