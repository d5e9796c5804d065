#include "backend/docker/endpoint.h"

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/process.h"
#include "sys/text.h"

namespace cordon {
namespace {

// Asking takes as long as all that Cordon adds to a start, and most users have never chosen one.
bool may_have_context() {
  const std::string chosen = environment_value("DOCKER_CONFIG");
  const std::string folder = chosen.empty() ? join(environment_value("HOME"), ".docker") : chosen;
  const std::string settings =
      try_read_file(kCurrentFolder, join(folder, "config.json")).value_or("");
  return lower_case(settings).find("currentcontext") != std::string::npos;
}

std::string endpoint_of(const std::string& docker) {
  const std::string context = environment_value("DOCKER_CONTEXT");
  std::string host = environment_value("DOCKER_HOST");
  if (context.empty() && !host.empty()) return host;
  if (context.empty() && !may_have_context()) return "unix:///var/run/docker.sock";
  std::vector<std::string> words = {docker, "context", "inspect",
                                    "--format={{.Endpoints.docker.Host}}"};
  if (!context.empty()) words.insert(words.end(), {"--", context});
  const ProgramResult result = run_program(words);
  const std::vector<std::string_view> lines = split(result.output, '\n');
  if (result.status != 0 || lines.empty())
    fail("docker cannot tell its context: {}", trim(result.output));
  return std::string(lines.back());
}

}  // namespace

std::string docker_socket(const std::string& docker) {
  constexpr std::string_view kLocal = "unix://";
  const std::string endpoint = endpoint_of(docker);
  if (endpoint.starts_with(kLocal)) return endpoint.substr(kLocal.size());
  fail(
      "Docker is set to the remote daemon {}, and Cordon cannot send a workspace there; choose a "
      "local one with "
      "`docker context use default`, and unset DOCKER_HOST and DOCKER_CONTEXT",
      endpoint);
}

}  // namespace cordon
