// Runs one command in a sandbox on a stack of layers, and turns what it changed into a layer.
#pragma once

#include <unistd.h>

#include <string>
#include <variant>
#include <vector>

#include "image/store.h"
#include "plan/host/place.h"
#include "policy/policy.h"
#include "runtime/run.h"

namespace cordon::ops {

struct BuildMount {
  struct Memory {};
  // A directory that lasts between steps, with its files' owners. It is away from its path during
  // the step, so a step that runs meanwhile gets an empty one. It is lost if Cordon is killed.
  struct Cache {
    std::string storage;  // in the state directory; it is made if it is missing
    Owner owner;          // these two are for a new one
    mode_t mode = 0755;
  };
  // A file or directory of other layers. What the step writes to it is thrown away.
  struct Bind {
    std::vector<image::Layer> layers;
    std::string path;
    bool writable = false;
  };

  std::string target;  // absolute
  std::variant<Memory, Cache, Bind> source;
};

struct BuildStep {
  // Only its backend, risk, network, secrets, limits and ceiling apply. The sandbox has the image's
  // own /tmp and homes, and no workspace, private home or variable of the caller's.
  policy::Policy policy;
  plan::Place place;
  std::vector<image::Layer> layers;  // from the bottom; they may be in a draft
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE; it should have PATH and HOME
  std::string workdir = "/";             // must exist
  std::string user_name = "root";        // as USER has it
  Owner user;                            // its ids
  std::vector<BuildMount> mounts;
  FdRef output = STDERR_FILENO;  // gets both of the command's streams; its input is empty
};

// If the command exits with 0, `layer`, which must come from Draft::new_layer, is finished and
// holds its changes. Throws if it could not be started. The process must have only one thread.
runtime::RunResult run_build_step(const BuildStep& step, const image::Layer& layer,
                                  const workspace::Notify& notify);

}  // namespace cordon::ops
