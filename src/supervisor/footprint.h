// What a run used and was denied, from which a policy can be proposed. Each part is bounded.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/path.h"

namespace cordon::supervisor {

struct Footprint {
  static constexpr size_t kMaxCount = 10'000;

  struct Connection {
    std::string host;
    uint16_t port = 0;
    std::string method;  // empty, like `path`, for a plain connection
    std::string path;
    auto operator<=>(const Connection&) const = default;
  };
  // Maps each path to whether it was opened for writing.
  using Paths = std::map<std::string, bool, PathOrder>;

  std::set<Connection> connections;
  std::set<std::string> secrets;
  Paths used_mounts;  // targets of the plan's mounts
  Paths denied_paths;
};

}  // namespace cordon::supervisor
