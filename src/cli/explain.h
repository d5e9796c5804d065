// Formats a plan as text, for `cordon explain`.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "plan/plan.h"

namespace cordon::cli {

struct PlanSection {
  std::string title;
  std::vector<std::pair<std::string, std::string>> rows;  // a label, which may be empty, and a text

  void add(std::string_view label, std::string text) { rows.emplace_back(label, std::move(text)); }
};

// The texts are not escaped.
std::vector<PlanSection> sections_of(const plan::Plan& plan);
std::string describe_plan(const plan::Plan& plan);
// What the workload can do to the project, the network and the secrets, in a few sentences.
std::vector<std::string> summarise_plan(const plan::Plan& plan);

}  // namespace cordon::cli
