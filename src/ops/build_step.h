// Runs one command in a sandbox on a stack of layers, and turns what it changed into a layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/store.h"
#include "plan/host/place.h"
#include "policy/policy.h"
#include "runtime/run.h"

namespace cordon::ops {

struct BuildStep {
  // Only its backend, risk, network, secrets, limits and ceiling apply. The sandbox has the image's
  // own /tmp and homes, and no workspace, private home or variable of the caller's.
  policy::Policy policy;
  plan::Place place;
  std::vector<image::Layer> layers;  // from the bottom; they may be in a draft
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE; it should have PATH and HOME
  std::string workdir = "/";             // must exist
  Owner user;
  std::vector<gid_t> groups;  // the supplementary ones
  // A writable one must be a directory on the state directory's file system. It belongs to `user`
  // during the step, is away from its path meanwhile, and is lost if Cordon is killed.
  std::vector<policy::StepMount> mounts;
};

// The command has the caller's standard streams. If it exits with 0, `layer`, which must come from
// Draft::new_layer, is finished and holds its changes. Throws if it could not be started.
runtime::RunResult run_build_step(const BuildStep& step, const image::Layer& layer,
                                  const workspace::Notify& notify);

}  // namespace cordon::ops
