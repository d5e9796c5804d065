// What a dev container adds to a plan.
#pragma once

#include <string>
#include <vector>

#include "plan/host/facts.h"
#include "plan/mount_tree.h"
#include "policy/devcontainer.h"

namespace cordon::plan {

struct PlannedStep : policy::LifecycleStep {
  // The file whose existence says that the step has succeeded. Empty if it runs each time.
  std::string record;
};

struct DevcontainerPlan {
  std::shared_ptr<const policy::Devcontainer> source;
  // The image's label, and then the file.
  policy::ContainerSettings settings;
  bool has_image = true;  // if false, a start would first pull or build it
  std::string link;       // empty if it has no place
  std::vector<PlannedStep> steps;
};

// The image's variables, as NAME=VALUE, with the dev container's on top.
std::vector<std::string> container_environment(std::vector<std::string> environment,
                                               const policy::ContainerSettings& settings,
                                               const policy::ContainerVariables& variables);

// Call it when all other mounts are in `tree`. Throws Unsupported for a remote backend.
void plan_devcontainer(const policy::Policy& policy, const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
