// Explains which rule decides access to a path or a host.
#pragma once

#include <string>

#include "plan/host/place.h"
#include "plan/plan.h"

namespace cordon::plan {

struct Explanation {
  std::string subject;
  bool is_path = false;
  // For a path as in PathAccess; for a host "allowed", "denied" or "asked".
  std::string access;
  std::string reason;
  std::string rule;    // as an option; empty if a default decides
  std::string origin;  // where the rule came from; empty for the command line
  std::string remedy;

  [[nodiscard]] bool is_allowed() const {
    return access != "hidden" && access != "absent" && access != "denied" && access != "asked";
  }
};

// `text` is a path if it looks like one or exists. Otherwise it is "[METHOD ]HOST[:PORT][/PATH]",
// where a URL may replace the host.
Explanation explain_subject(const std::string& text, const policy::Policy& policy,
                            const Place& place, const Plan& plan);

// Like explain_subject, for an absolute path or a host. The path is not resolved, so the answer
// reveals nothing about the host's files outside the sandbox.
Explanation explain_to_workload(const std::string& text, const policy::Policy& policy,
                                const Place& place, const Plan& plan);

}  // namespace cordon::plan
