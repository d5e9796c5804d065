// What the host has of Docker's, for a sandbox that runs the host's programs with --engine.
#pragma once

#include "plan/host/place.h"

namespace cordon::plan {

struct ContainerEngineFacts {
  ResolvedPath settings;  // the daemon's directory, which may hold client keys for registries
  ResolvedPath plugins;   // the user's own, such as Compose
};

ContainerEngineFacts gather_container_engine_facts(const Place& place);

}  // namespace cordon::plan
