#include "backend/docker/docker_backend.h"

#include <unistd.h>

#include "backend/docker/endpoint.h"
#include "backend/docker/remote_docker.h"
#include "backend/engine/oci.h"
#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon::backend {
namespace {

constexpr const char* kLabel = "cordon.root=1";

class Docker {
 public:
  explicit Docker(std::string program) : program_(std::move(program)) {
    const DockerEndpoint endpoint = docker_endpoint(program_);
    if (!endpoint.socket())
      fail(
          "Docker is set to the remote daemon {}, which gets your workspace only with --backend "
          "docker and an --image; for a local one, run `docker context use default`, and unset "
          "DOCKER_HOST and DOCKER_CONTEXT",
          endpoint.address);
    socket_ = *endpoint.socket();
  }

  [[nodiscard]] const std::string& socket() const { return socket_; }

  [[nodiscard]] Argv command(const Argv& more) const {
    Argv argv = {program_, "--host=unix://" + socket_};
    append(argv, more);
    return argv;
  }

 private:
  std::string program_;
  std::string socket_;
};

// An image that holds only the symlinks in /, as a bind mount cannot create a symlink.
struct RootImage {
  std::map<std::string, std::string> links;

  [[nodiscard]] std::string name() const {
    std::string all;
    for (const auto& [path, text] : links) all += encoded(path) + encoded(text);
    return "cordon-root:" + sha256_hex(all).substr(0, 16);
  }

  void import(const Docker& docker, const plan::Plan& plan) const {
    const std::string directory = join(plan.scratch, "links");
    make_scratch(plan);
    make_directory(kCurrentDirectory, directory, 0755);
    check(chmod(directory.c_str(), 0755), "set the mode of {}", directory);
    for (const auto& [path, text] : links)
      check(symlink(text.c_str(), join(directory, path).c_str()), "make the link {}", path);
    for (const Argv& argv :
         {Argv{need_engine("tar", plan), "--create", "--force-local", "--owner=0", "--group=0",
               "--file=" + directory + ".tar", "--directory=" + directory, "."},
          docker.command(
              {"import", fmt::format("--change=LABEL {}", kLabel), directory + ".tar", name()})}) {
      if (const ProgramResult result = run_tool(argv); result.status != 0)
        throw BackendRefused(
            fmt::format("cannot give Docker a root image: {}", trim(result.output)));
    }
  }
};

EngineCommands docker_commands(const Container& container, const Docker& docker, RootImage& image) {
  const Layout& layout = container.layout;
  Argv run = docker.command({"run", "--pull=never", "--read-only", "--userns=host",
                             "--cgroupns=private", "--sig-proxy=false"});
  append(run, run_options(container));
  append(run, limit_options(container, [](const char*) { return true; }));
  // Docker disables IPv6 in the container, even on the loopback interface.
  if (try_stat(kCurrentDirectory, "/proc/sys/net/ipv6"))
    run.emplace_back("--sysctl=net.ipv6.conf.all.disable_ipv6=0");
  std::vector<protocol::ExpectedMount> root_parts;
  const Fd root = open_without_links(layout.root.source, kOpenDirectory);
  for (const auto& [name, type] : list_directory(root)) {
    const std::string path = join("/", name);
    if (type == S_IFLNK) {
      image.links[name] = read_link(root, name);
    } else if (!layout.binds.contains(path) && name != "proc" && name != "dev" && name != "sys" &&
               name != ".dockerenv") {
      append(run, bind_option(path, {join(layout.root.source, name), layout.root.writable}));
      root_parts.push_back({path, layout.root.writable});
    }
  }
  // Docker mounts its own resolv.conf, following any symlink, unless a bind mount has exactly that
  // target.
  const std::string resolver = resolve_path("/etc/resolv.conf").path;
  if (!layout.binds.contains("/etc/resolv.conf") && layout.binds.contains(resolver))
    append(run, bind_option("/etc/resolv.conf", layout.binds.at(resolver)));
  run.push_back(image.name());
  append(run, container.guest);
  return {run, {docker.command({"rm", "--force", container.name})}, {}, std::move(root_parts)};
}

class DockerBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override { return daemon_spec("docker"); }

  // A broken Docker setup is not an error here; `obstacle` reports it.
  [[nodiscard]] const Backend& variant(const plan::Place& place) const override {
    const std::optional<std::string> docker = find_engine("docker", place.workspace.path);
    try {
      return docker && !docker_endpoint(*docker).socket() ? remote_docker_backend() : *this;
    } catch (const Error&) {
      return *this;
    }
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    if (auto lack = program_obstacle("docker", "docker.io", place, false)) return lack;
    try {
      return daemon_obstacle(Docker(find_engine("docker", place.workspace.path).value()).socket());
    } catch (const Error& error) {
      return error.what();
    }
  }

  // The root image is imported only after `docker run` fails for lack of it. Checking first would
  // add a docker call to every start.
  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    const Docker docker(need_engine("docker", plan));
    RootImage image;
    const auto describe = [&](const Container& container) {
      return docker_commands(container, docker, image);
    };
    for (int attempt = 0;; ++attempt) {
      try {
        return start_container(plan, join_cgroups, describe);
      } catch (const BackendRefused& refusal) {
        if (attempt == 2 ||
            std::string_view(refusal.what()).find(image.name()) == std::string::npos)
          throw;
        image.import(docker, plan);
      }
    }
  }

  void prune_cache(const plan::Place& place) const override {
    const Docker docker(find_engine("docker", place.workspace.path).value());
    run_tool(docker.command(
        {"image", "prune", "--all", "--force", fmt::format("--filter=label={}", kLabel)}));
  }
};

}  // namespace

const Backend& docker_backend() {
  static const DockerBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
