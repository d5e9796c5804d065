// Which daemon the user's `docker` talks to.
#pragma once

#include <optional>
#include <string>

namespace cordon::backend {

struct DockerEndpoint {
  std::string address;
  std::string option;  // --host or --context, which pins `docker` to this daemon

  // The path of the daemon's Unix socket, or nullopt if the daemon is remote.
  [[nodiscard]] std::optional<std::string> socket() const;
};

// Throws if docker cannot report its context.
DockerEndpoint docker_endpoint(const std::string& docker);

}  // namespace cordon::backend
