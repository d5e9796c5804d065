// The process that applies a sandbox's safe changes while it runs, for --auto-apply. It is a client
// of the supervisor like any other, and runs ops/auto_apply.cc.
#pragma once

#include <string>

#include "plan/plan.h"
#include "sys/process.h"

namespace cordon::runtime {

// The hidden command of `cordon`, whose argument is the sandbox's name.
inline constexpr const char* kAutoApplyCommand = "__auto-apply";

class AutoApplier {
 public:
  AutoApplier(const plan::Plan& plan, const std::string& state_path);

  // Waits for the last batch. The sandbox's lock must have been released.
  void finish();

 private:
  Process process_;
  Fd running_;  // the process gets EOF when this is closed
};

}  // namespace cordon::runtime
