// Which daemon the user's `docker` talks to.
#pragma once

#include <optional>
#include <string>

namespace cordon {

struct DockerEndpoint {
  std::string address;
  std::string option;  // that keeps `docker` to it

  // The path of its socket, unless it is on another machine.
  [[nodiscard]] std::optional<std::string> socket() const;
};

// Throws if that cannot be found out.
DockerEndpoint docker_endpoint(const std::string& docker);

}  // namespace cordon
