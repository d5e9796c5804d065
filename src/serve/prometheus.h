// GET /metrics, in Prometheus's text format. A key sees only its own figures. Those of the server
// as a whole go to a monitor, and to the only key of a server that has no keys file.
#pragma once

#include <array>

#include "serve/fleet.h"

namespace cordon::serve {

class Prometheus {
 public:
  using CountSessions = std::function<size_t(const Caller& caller)>;

  Prometheus(const Keys& keys, const Fleet& fleet, const client::ForkServer& fork_server,
             CountSessions count_sessions)
      : keys_(keys),
        fleet_(fleet),
        fork_server_(fork_server),
        count_sessions_(std::move(count_sessions)) {}

  // Counts an answered request. `owner` is empty if it showed no valid key or token.
  void observe(const std::string& owner, Exchange& exchange);
  std::string render(const Caller& caller);

 private:
  static constexpr auto kBounds = std::to_array<double>(
      {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30});
  struct Histogram {
    std::array<uint64_t, kBounds.size()> up_to{};
    uint64_t count = 0;
    double sum = 0;
  };
  struct Requests {
    std::map<int, uint64_t> by_status;
    std::map<std::string_view, Histogram> by_route;
  };
  class Page;

  void add_counts(const Caller& owner, Page& page) const;
  void add_usage(const Instances& instances, Page& page) const;
  void add_requests(const std::string& owner, Page& page);
  void add_server(Page& page) const;

  const Keys& keys_;
  const Fleet& fleet_;
  const client::ForkServer& fork_server_;
  CountSessions count_sessions_;
  std::mutex mutex_;
  std::map<std::string, Requests> requests_;  // by owner
};

}  // namespace cordon::serve
