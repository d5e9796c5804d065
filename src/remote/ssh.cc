#include "remote/ssh.h"

#include "backend/engine/leftover.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "remote/bootstrap.h"
#include "remote/sync_set.h"

namespace cordon::remote {
namespace {

// In the sandbox's directory: for each remote machine, a record of how to remove the copy there.
constexpr const char* kCopies = "far-copies";

void record_copy(const plan::Plan& plan, const SshDestination& destination) {
  const Argv argv = ssh_command(plan, destination,
                                remove_copy_command(destination.directory, remote_copy_key(plan)));
  const std::string directory = join(parent_of(plan.scratch), kCopies);
  make_directory(kCurrentDirectory, directory, S_IRWXU);
  Argv variables = without_secrets(plan);
  variables.emplace_back(backend::kCallersVariables);
  const std::string record = backend::encode_removal({destination.name, {argv}, variables});
  replace_file(open_file(kCurrentDirectory, directory, kOpenDirectory),
               sha256_hex(destination.name + "\n" + destination.directory).substr(0, 16), record);
}

}  // namespace

Argv without_secrets(const plan::Plan& plan) {
  Argv names;
  for (const auto& [name, source] : plan.network.secret_sources) {
    names.push_back(name);
    if (source.kind == policy::SecretSource::Kind::variable) names.push_back(source.text);
  }
  return names;
}

std::string ssh_path(std::string_view path) {
  std::string text = "\"";
  for (const char letter : path) {
    if (letter == '"' || letter == '\\') text += '\\';
    text.append(letter == '%' ? 2 : 1, letter);
  }
  return text + '"';
}

// Order matters: ssh uses the first value of a repeated -o option, but the last -F file.
Argv ssh_command(const plan::Plan& plan, const SshDestination& destination, const Argv& command) {
  Argv argv = {backend::need_engine("ssh", plan), "-T", "-a", "-x"};
  if (const std::string file = path_option(plan, "ssh-config"); !file.empty())
    append(argv, {"-F", file});
  append(argv, destination.options);
  for (const char* option :
       {"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no",
        "ForwardAgent=no", "ClearAllForwardings=yes", "Tunnel=no", "GSSAPIDelegateCredentials=no",
        "PermitLocalCommand=no", "RemoteCommand=none", "ControlMaster=no", "ControlPath=none",
        "UpdateHostKeys=no", "ConnectTimeout=30"})
    append(argv, {"-o", option});
  append(argv, {"--", destination.name, "exec " + shell_line(command)});
  return argv;
}

confine::StartedGuest start_over_ssh(const plan::Plan& plan, const SshDestination& destination,
                                     confine::BackendResources machine,
                                     const backend::ProgressReporter& reporter) {
  const bool keeps_copy = !machine && !plan.is_ephemeral;
  RemoteTarget target{
      std::move(machine),
      ssh_command(plan, destination,
                  bootstrap_command(destination.directory, "", {protocol::kAgentServe})),
      without_secrets(plan)};
  if (keeps_copy) target.on_delivered = [&] { record_copy(plan, destination); };
  try {
    return start_remote_guest(plan, std::move(target), reporter);
  } catch (const Error& error) {
    if (!std::string_view(error.what()).ends_with("Host key verification failed.") ||
        !destination.options.empty())
      throw;
    fail("{} Its key is unknown or has changed; check it with `ssh {}`", error.what(),
         shell_word(destination.name));
  }
}

std::vector<std::string> remove_remote_copies(FdRef sandbox) {
  std::vector<std::string> failures;
  const Fd directory = try_open(sandbox, kCopies, kOpenDirectory);
  for (const DirectoryEntry& entry :
       directory ? list_directory(directory) : std::vector<DirectoryEntry>()) {
    try {
      const backend::Removal removal = backend::decode_removal(read_file(directory, entry.name));
      if (const std::optional<std::string> failure = removal.perform())
        fail("on {}: {}", removal.name, *failure);
    } catch (const Error& error) {
      failures.push_back(fmt::format("a copy of the sandbox's files stays {}", error.what()));
    }
  }
  return failures;
}

}  // namespace cordon::remote
