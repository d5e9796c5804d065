#include "guest/container_engine.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/container_engine.h"
#include "sys/files.h"
#include "sys/local_socket.h"
#include "sys/poller.h"
#include "sys/subprocess.h"

namespace cordon::guest {
namespace {

constexpr const char* kDockerSocket = "/var/run/docker.sock";
constexpr const char* kContainerdSocket = "/run/containerd/containerd.sock";
constexpr const char* kDockerSettings = "/run/docker.json";
constexpr const char* kContainerdSettings = "/run/containerd.toml";
constexpr const char* kEngineLog = "/run/docker.log";

struct EngineProgram {
  const char* name;
  const char* packages;
};
constexpr auto kEnginePrograms =
    std::to_array<EngineProgram>({{"dockerd", "docker.io"},
                                  {"containerd", "containerd"},
                                  {"runc", "runc"},
                                  {"iptables", "iptables"},
                                  {"docker", "docker-cli, or on Debian 12 docker.io"}});

// An ordinary user's PATH lacks the sbin directories.
std::string engine_search_path() {
  return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" +
         environment_value("PATH");
}

void check_engine_programs() {
  for (const auto& [name, packages] : kEnginePrograms) {
    if (find_program(name, engine_search_path())) continue;
    fail("{} is missing; install the package {} on the host or, with --image, in the image", name,
         packages);
  }
}

// Each daemon gets a file of settings, so that none of the host's or the image's applies.
void write_engine_settings() {
  const auto write = [](const char* path, const std::string& text) {
    create_file(kCurrentDirectory, path, text, 0644);
  };
  write(kContainerdSettings, fmt::format("version = 2\nroot = \"{}/containerd-root\"\n"
                                         "disabled_plugins = [\"io.containerd.grpc.v1.cri\"]\n",
                                         protocol::kEngineData));
  write(kDockerSettings,
        fmt::format(R"({{"containerd": "{}", "data-root": "{}", "dns": ["{}"], "group": "0", )"
                    R"("exec-opts": ["native.cgroupdriver=cgroupfs"]}})",
                    kContainerdSocket, protocol::kEngineData,
                    protocol::kBridgeDnsStub.address.text()));
}

Fd try_connect_to(std::string_view socket) {
  const Fd directory = try_open(kCurrentDirectory, std::string(parent_of(socket)), O_PATH);
  return directory ? try_connect_in(directory, std::string(base_name(socket))) : Fd();
}

// dockerd listens early, and answers once it has restored its containers.
bool docker_answers() {
  const Fd socket = try_connect_to(kDockerSocket);
  constexpr std::string_view kRequest = "GET /_ping HTTP/1.0\r\n\r\n";
  if (!socket || send(socket.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0)
    return false;
  wait_readable(socket, std::chrono::minutes(1));
  std::array<char, sizeof "HTTP/1.0 200" - 1> reply{};
  recv(socket.get(), reply.data(), reply.size(), MSG_DONTWAIT);
  return std::string_view(reply.data(), reply.size()).ends_with(" 200");
}

// The daemon gets a session of its own, and becomes the guest's child when this program exits.
void start_daemon(Argv argv, FdRef log, const std::function<bool()>& is_ready) {
  const std::string name = argv.front();
  const std::string path = engine_search_path();
  argv.front() = find_program(name, path).value();
  Process daemon =
      start_program({.argv = std::move(argv),
                     .environment = with_changes(current_environment(),
                                                 {"PATH=" + path, "HOME=/run", "DOCKER_HOST"}),
                     .output = log,
                     .errors = log});
  while (!is_ready()) {
    if (!wait_readable(daemon.pidfd(), std::chrono::milliseconds(50))) continue;
    const std::string text = read_file(kCurrentDirectory, kEngineLog);
    const std::string_view said = trim(text);
    fail("{} {}: {}", name, describe_status(daemon.wait()), said.substr(said.rfind('\n') + 1));
  }
  daemon.disown();
}

}  // namespace

int start_container_engine() {
  try {
    check_engine_programs();
    raise_descriptor_limit();  // containers inherit it
    // An image may lack this link, and a socket in its own files would outlast the run.
    if (!try_stat(kCurrentDirectory, "/var/run"))
      check(symlink("/run", "/var/run"), "link /var/run");
    write_engine_settings();
    const Fd log = open_file(kCurrentDirectory, kEngineLog, O_WRONLY | O_CREAT | O_APPEND, 0644);
    // dockerd gives a containerd that it starts itself only a few seconds.
    start_daemon({"containerd", "--config", kContainerdSettings}, log,
                 [] { return static_cast<bool>(try_connect_to(kContainerdSocket)); });
    start_daemon({"dockerd", "--config-file", kDockerSettings}, log, docker_answers);
    // Every user of the machine is the workload.
    check(chmod(kDockerSocket, 0666), "open {} to all users", kDockerSocket);
    return 0;
  } catch (const Error& error) {
    write_all(STDOUT_FILENO, error.what(), "the reason");
    return 1;
  }
}

}  // namespace cordon::guest
