// What a backend promises. A policy that needs more is refused.
#pragma once

#include <string_view>
#include <vector>

namespace cordon {

// How a workspace reaches the sandbox.
enum class Strategy { overlay, copy, bind };

struct Guarantees {
  std::string_view backend;
  bool files = false;       // only the planned paths can be read, and only the planned ones written
  bool processes = false;   // no other process can be seen or signalled
  bool privileges = false;  // nothing gains a right that the plan does not grant
  bool network = false;     // no route out
  bool secrets = false;     // nothing of the caller's environment or keys is inherited
  std::vector<Strategy> strategies;
  bool kernel = false;  // it has one of its own
};

}  // namespace cordon
