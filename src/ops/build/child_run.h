// Supervises a build's sandbox in a child process, so that the command has no input and no
// terminal, and its output comes to the builder.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/run.h"

namespace cordon::ops {

struct ChildRunResult {
  protocol::Outcome outcome;  // with its hints
  supervisor::Incidents incidents;
};

struct ChildRunOutput {
  std::function<void(std::string_view bytes)> on_output;
  std::function<void(std::string_view bytes)> on_errors;  // if unset, they go with the output
  workspace::Notify notify;
};

// `run` is called in the child. Its errors are thrown here. After SIGINT, SIGTERM or SIGHUP, this
// ends the sandbox and throws an Error with the code EINTR.
ChildRunResult run_in_child(const std::function<runtime::RunResult(const workspace::Notify&)>& run,
                            const ChildRunOutput& output);

// Fetches `url` into `file` with the host's curl, in a sandbox that has only the policy's network.
ChildRunResult download_in_sandbox(const std::string& url, FdRef file, uint64_t max_bytes,
                                   const policy::Policy& policy, const plan::Place& place,
                                   const ChildRunOutput& output);

}  // namespace cordon::ops
