#include "runtime/auto_applier.h"

#include <unistd.h>

#include "sys/subprocess.h"

namespace cordon::runtime {

AutoApplier::AutoApplier(const plan::Plan& plan, const std::string& state_path) {
  Pipe pipe = make_pipe();
  process_ = start_program(
      {.argv = {"/proc/self/exe", kAutoApplyCommand, plan.name},
       .environment = with_changes(current_environment(), {"CORDON_STATE_DIR=" + state_path}),
       .directory = plan.workspace,
       .input = pipe.read,
       .errors = plan.is_detached ? -1 : STDERR_FILENO});
  running_ = std::move(pipe.write);
}

void AutoApplier::finish() {
  running_.close();
  process_.await();
}

}  // namespace cordon::runtime
