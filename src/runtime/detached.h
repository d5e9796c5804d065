// Sandboxes without a main command, whose supervisor stays in the background.
#pragma once

#include <functional>
#include <string>

#include "runtime/run.h"

namespace cordon::runtime {

// Starts a sandbox without a command, with its supervisor in the background, and returns its name.
// `at_end` is called in the supervisor's process when the sandbox has stopped.
std::string create_sandbox(const RunRequest& request, const workspace::Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end);

// As create_sandbox, but this process becomes the supervisor.
void supervise_sandbox(const RunRequest& request, const workspace::Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached);

}  // namespace cordon::runtime
