#include "runtime/pooling.h"

namespace cordon::runtime {

void check_can_be_pooled(const plan::Plan& plan) {
  if (!plan.staging.follows) {
    fail(
        "--pool does not go with --mode {}, in which a sandbox would miss what changes while it "
        "waits",
        policy::name_of(plan.mode));
  }
  if (plan.devcontainer || plan.has_container_engine)
    fail("--pool does not go with a dev container or --engine, which run commands at the start");
  if (plan.remote && !plan.remote->expense.empty())
    fail("--pool does not go with a backend whose sandboxes cost money while they wait");
  if (plan.remote && (plan.limits.timeout || plan.limits.disk))
    fail(
        "--pool does not go with --timeout or --disk on this backend, which counts from the start");
}

void check_image_is_current(const RunRequest& request, const plan::Plan& plan) {
  if (!plan.image || !request.policy.image || request.image) return;
  const auto now = image::ImageStore(plan.state_directory).try_find(*request.policy.image);
  if (!now || now->record.id != plan.image->id) fail("its image has been replaced");
}

}  // namespace cordon::runtime
