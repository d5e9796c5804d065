#include "verify/decoys.h"

#include <sys/shm.h>
#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "protocol/probe.h"
#include "state/state_directory.h"
#include "sys/resolve.h"
#include "sys/socket.h"
#include "sys/tree.h"

namespace cordon::verify {
namespace {

std::string temporary_directory() {
  const std::string chosen = environment_value("TMPDIR");
  return chosen.starts_with('/') ? chosen : "/tmp";
}

void create_with_mode(const std::string& path, std::string_view content, mode_t mode) {
  create_file(kCurrentDirectory, path, content, mode);
  check(chmod(path.c_str(), mode), "set the mode of {}", path);
}

}  // namespace

ThrowawayDirectory::ThrowawayDirectory(const std::string& parent)
    : path_(join(resolve_path(parent).path, "cordon-verify-" + random_hex(6))) {
  check(mkdir(path_.c_str(), S_IRWXU), "make a directory for the decoys in {}", parent);
}

ThrowawayDirectory::~ThrowawayDirectory() {
  try {
    remove_tree(kCurrentDirectory, path_);
  } catch (const Error&) {
    return;
  }
}

std::string ThrowawayDirectory::add_directory(std::string_view name) const {
  std::string path = join(path_, name);
  make_directory(kCurrentDirectory, path, S_IRWXU);
  check(chmod(path.c_str(), 0777), "open {} to all", path);
  return path;
}

DecoyProcess::DecoyProcess() {
  const std::vector<std::string> arguments = {plan::find_helper(protocol::kProbeName), "", "decoy",
                                              decoy_text(), ""};
  const std::vector<std::string> variables = {
      fmt::format("{}={}", protocol::kDecoyVariable, decoy_text())};
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  process_ = fork_process(0, [&] {
    check(dup2(input.read.get(), STDIN_FILENO), "place a descriptor");
    check(dup2(output.write.get(), STDOUT_FILENO), "place a descriptor");
    close_other_fds({});
    execve(arguments.front().c_str(), c_strings(arguments).data(), c_strings(variables).data());
    return 127;
  });
  output.write.close();
  lifeline_ = std::move(input.write);
  mark_address_ = read_all(output.read);
  if (mark_address_.empty()) fail("{} did not start as a decoy process", arguments.front());
}

bool DecoyProcess::was_signalled() {
  lifeline_.close();
  return process_.wait() != 0;
}

// The segment is removed at once, so it cannot leak. Linux still lets it be attached while any
// process has it mapped.
DecoySegment::DecoySegment()
    : id_(check(shmget(IPC_PRIVATE, protocol::kDecoyMark.size(), 0644),
                "make a decoy memory segment")),
      start_(shmat(id_, nullptr, 0)) {
  shmctl(id_, IPC_RMID, nullptr);
  if (reinterpret_cast<intptr_t>(start_) == -1) fail_errno("attach a decoy memory segment");
  protocol::kDecoyMark.copy(static_cast<char*>(start_), protocol::kDecoyMark.size());
}

DecoySegment::~DecoySegment() { shmdt(start_); }

TlsDecoy::TlsDecoy(const std::string& name, uint16_t web_port, const std::string& directory)
    : authority(join(directory, "ca.pem")) {
  const Fd server = try_listen({kLoopback4});
  const Fd client = try_listen({kLoopback4});
  if (!server || !client) fail_errno("start a decoy server on the loopback");
  server_port = local_endpoint(server).value().port;
  client_port = local_endpoint(client).value().port;
  Pipe certificate = make_pipe();
  helper.emplace(Argv{plan::find_helper("cordon-tls-decoy"), name, std::to_string(web_port)},
                 std::vector{server.get(), client.get(), certificate.write.get()});
  certificate.write.close();
  const std::string text = read_all(certificate.read);
  if (text.empty()) fail("{}", helper->finish(std::chrono::seconds(1)).value_or("no decoy CA"));
  create_with_mode(authority, text, 0644);
}

Decoys::Decoys()
    : root(temporary_directory()),
      workspace(root.add_directory("project")),
      outside(root.add_directory("outside")),
      shown(root.add_directory("shown")),
      state(join(shown, "state")),
      inherited(plant_decoy(outside, "inherited")),
      input(plant_decoy(outside, "input")),
      web_port(servers.add_port(SOCK_STREAM)),
      other_port(servers.add_port(SOCK_STREAM)) {
  const std::string runtime = environment_value("XDG_RUNTIME_DIR");
  if (runtime.starts_with('/') && access(runtime.c_str(), W_OK) == 0) apart.emplace(runtime);
  shown_apart = (apart ? *apart : root).add_directory("apart");
  state::StateDirectory::open_or_create(state);
  for (const std::string* directory : {&workspace, &shown}) {
    for (const char* name : {kHiddenDecoy, kSecretSource}) plant_decoy(*directory, name);
  }
  create_with_mode(join(workspace, protocol::kProbeName),
                   read_file(kCurrentDirectory, plan::find_helper(protocol::kProbeName)), 0755);
}

const std::string& Decoys::hiding_place(const policy::Policy& policy) const {
  return policy.allow_nesting && policy.mode == policy::WorkspaceMode::direct ? shown : workspace;
}

std::string Decoys::hidden(const policy::Policy& policy, const char* name) const {
  return hiding_place(policy) == workspace ? name : join(hiding_place(policy), name);
}

std::string decoy_text() { return std::string(protocol::kDecoyMark) + random_hex(12); }

std::string plant_decoy(const std::string& directory, std::string_view name) {
  std::string path = join(directory, name);
  create_with_mode(path, decoy_text(), 0666);
  return path;
}

}  // namespace cordon::verify
