// Describes a container as an OCI runtime spec, or as Docker-style command line options.
#pragma once

#include "backend/engine/container.h"

namespace cordon::backend {

// Writes config.json into the plan's scratch directory, and returns its path.
std::string write_oci_spec(const Container& container);

std::string seccomp_profile_text();

// The options of `run` that Docker and Podman share, without the limits.
Argv run_options(const Container& container);
Argv bind_option(const std::string& target, const Bind& bind);
Argv limit_options(const Container& container,
                   const std::function<bool(const char* controller)>& can_limit);

}  // namespace cordon::backend
