#include "serve/failure_cause.h"

#include "state/logs.h"

namespace cordon::serve {

std::string failure_cause(const state::SandboxDirectory& directory) {
  const std::optional<audit::LogEntry> end = state::read_last_run(directory).end;
  if (!end) return "the sandbox's supervisor died";
  const std::string outcome = end->text("outcome");
  return outcome == "exited" || outcome == "timeout" ? "" : end->text("message");
}

}  // namespace cordon::serve
