// Runs a secret's command again while the sandbox runs, when the gateway asks for that.
#pragma once

#include <list>
#include <string>

#include "plan/plan.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::supervisor {

class SecretRefetcher {
 public:
  // `value` is empty if the command has failed.
  using Done = std::function<void(const std::string& value)>;

  void start(const plan::Plan& plan, const std::string& name, const Done& done);
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const;

 private:
  struct Fetch {
    Process process;
    Fd output;
    Clock::time_point deadline;
    Done done;
  };
  std::list<Fetch> fetches_;
};

}  // namespace cordon::supervisor
