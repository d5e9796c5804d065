// What a run used and was denied, from which a policy can be proposed. Each part is bounded.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/path.h"

namespace cordon {

struct Footprint {
  static constexpr size_t kMost = 10'000;

  struct Visit {
    std::string host;
    uint16_t port = 0;
    std::string method;  // with `path`, empty for a connection as such
    std::string path;
    auto operator<=>(const Visit&) const = default;
  };
  // Each says whether it was for writing.
  using Paths = std::map<std::string, bool, PathOrder>;

  std::set<Visit> visits;
  std::set<std::string> secrets;
  Paths used_places;  // targets of the plan's mounts
  Paths denied_paths;
};

}  // namespace cordon
