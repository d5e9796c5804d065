// Describes a container as an OCI runtime spec, or as Docker-style command line options.
#pragma once

#include "backend/engine/container.h"

namespace cordon {

// Writes config.json into the plan's scratch folder, and returns its path.
std::string write_oci_spec(const Container& container);

std::string seccomp_profile_text();

// The options of `run` that Docker and Podman share, without the limits.
Words run_options(const Container& container);
Words bind_option(const std::string& target, const Bind& bind);
Words limit_options(const Container& container,
                    const std::function<bool(const char* controller)>& can_limit);

}  // namespace cordon
