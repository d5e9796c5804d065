// How well a backend suits a kind of work, for `cordon advise`.
#pragma once

#include <string>
#include <vector>

#include "plan/backend_spec.h"

namespace cordon::plan {

struct WorkFacts {
  bool is_trusted = false;
  bool is_sensitive = false;  // handles sensitive data or money
  bool has_processes = false;
  bool needs_network = false;
  bool is_heavy = false;
  bool is_portable = false;
  bool needs_compliance = false;
};

// Why the backend is better for this work than a faster one; null if it is not.
const char* merit_of(const BackendSpec& backend, const WorkFacts& facts);

// What the workload can still reach on this backend.
std::vector<std::string> exposure_of(const BackendSpec& backend, const WorkFacts& facts);

}  // namespace cordon::plan
