#include "backend/docker/endpoint.h"

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/subprocess.h"

namespace cordon::backend {
namespace {

// `docker context inspect` takes as long as all that Cordon adds to a start, and most users have
// never chosen a context. This check lets them skip it.
bool may_have_context() {
  const std::string chosen = environment_value("DOCKER_CONFIG");
  const std::string directory =
      chosen.empty() ? join(environment_value("HOME"), ".docker") : chosen;
  const std::string settings =
      try_read_file(kCurrentDirectory, join(directory, "config.json")).value_or("");
  return lower_case(settings).find("currentcontext") != std::string::npos;
}

}  // namespace

std::optional<std::string> DockerEndpoint::socket() const {
  constexpr std::string_view kLocal = "unix://";
  return address.starts_with(kLocal) ? std::optional(address.substr(kLocal.size())) : std::nullopt;
}

// Same precedence as Docker's client: DOCKER_HOST, DOCKER_CONTEXT, then the context in config.json.
// A context is passed by name, because it also holds the TLS keys for its daemon.
DockerEndpoint docker_endpoint(const std::string& docker) {
  const std::string context = environment_value("DOCKER_CONTEXT");
  std::string host = environment_value("DOCKER_HOST");
  if (context.empty() && host.empty() && !may_have_context()) host = "unix:///var/run/docker.sock";
  if (!host.empty()) return {host, "--host=" + host};
  std::vector<std::string> argv = {docker, "context", "inspect",
                                   "--format={{.Name}} {{.Endpoints.docker.Host}}"};
  if (!context.empty()) argv.insert(argv.end(), {"--", context});
  const ProgramResult result = run_tool(argv);
  const std::vector<std::string_view> lines = split(result.output, '\n');
  const size_t space = lines.empty() ? std::string::npos : lines.back().find(' ');
  if (result.status != 0 || space == std::string::npos)
    fail("docker cannot tell its context: {}", trim(result.output));
  return {std::string(lines.back().substr(space + 1)),
          fmt::format("--context={}", lines.back().substr(0, space))};
}

}  // namespace cordon::backend
