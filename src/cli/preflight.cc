#include "cli/preflight.h"

#include "cli/output.h"
#include "runtime/select.h"

namespace cordon::cli {

void preflight(runtime::RunRequest& request) {
  const plan::Plan plan = runtime::explain_sandbox(request);
  for (const std::string& notice : plan.notices) print_notice(notice);
  runtime::confirm_expense(plan, request);
  request.confirm = [](const std::string&) { return true; };
  request.progress = nullptr;
}

}  // namespace cordon::cli
