// Sandboxes whose supervisor stays in the background.
#pragma once

#include <functional>
#include <string>
#include <variant>

#include "runtime/run.h"
#include "state/run_ending.h"

namespace cordon::runtime {

// Starts a sandbox without a command, with its supervisor in the background, and returns its name.
// `at_end` is called in the supervisor's process when the sandbox has stopped.
std::string create_sandbox(const RunRequest& request, const workspace::Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end);

// As create_sandbox, but this process becomes the supervisor.
void supervise_sandbox(const RunRequest& request, const workspace::Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached);

// Starts a run on a shared terminal, as `request.sharing` says. Returns the sandbox's name once the
// command runs, or the run's ending if the command did not start. `at_end` or `at_failure` is
// called in the supervisor's process, and what it writes to standard error goes into the ending.
std::variant<std::string, state::RunEnding> start_shared_run(
    const RunRequest& request, const workspace::Notify& notify,
    const std::function<void(const RunResult& result)>& at_end,
    const std::function<void(const std::string& error)>& at_failure);

}  // namespace cordon::runtime
