#include "remote/ssh.h"

#include "backend/engine/leftover.h"
#include "remote/bootstrap.h"
#include "remote/cargo.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon {
namespace {

// In the sandbox's directory: for each remote machine, a record of how to remove the copy there.
constexpr const char* kCopies = "far-copies";

void note_copy(const Plan& plan, const SshDestination& destination) {
  const Words words =
      ssh_command(plan, destination, forget_command(destination.folder, far_key(plan)));
  const std::string folder = join(parent_of(plan.scratch), kCopies);
  make_folder(kCurrentFolder, folder, S_IRWXU);
  Words variables = without_secrets(plan);
  variables.emplace_back(kCallersVariables);
  const std::string record = encode_removal({destination.name, {words}, variables});
  replace_file(open_file(kCurrentFolder, folder, kOpenFolder),
               sha256_hex(destination.name + "\n" + destination.folder).substr(0, 16), record);
}

}  // namespace

Words without_secrets(const Plan& plan) {
  Words names;
  for (const auto& [name, source] : plan.network.secret_sources) {
    names.push_back(name);
    if (source.kind == SecretSource::Kind::variable) names.push_back(source.text);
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
Words ssh_command(const Plan& plan, const SshDestination& destination, const Words& command) {
  Words words = {need_engine("ssh", plan), "-T", "-a", "-x"};
  if (const std::string file = path_option(plan, "ssh-config"); !file.empty())
    append(words, {"-F", file});
  append(words, destination.options);
  for (const char* option :
       {"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no",
        "ForwardAgent=no", "ClearAllForwardings=yes", "Tunnel=no", "GSSAPIDelegateCredentials=no",
        "PermitLocalCommand=no", "RemoteCommand=none", "ControlMaster=no", "ControlPath=none",
        "UpdateHostKeys=no", "ConnectTimeout=30"})
    append(words, {"-o", option});
  append(words, {"--", destination.name, "exec " + shell_line(command)});
  return words;
}

StartedGuest start_over_ssh(const Plan& plan, const SshDestination& destination, Remains machine,
                            const Herald& herald) {
  const bool keeps_copy = !machine && !plan.is_fleeting;
  FarSite site{
      std::move(machine),
      ssh_command(plan, destination, bootstrap_command(destination.folder, "", {kFarServe})),
      without_secrets(plan)};
  if (keeps_copy) site.on_delivered = [&] { note_copy(plan, destination); };
  try {
    return start_far_guest(plan, std::move(site), herald);
  } catch (const Error& error) {
    if (!std::string_view(error.what()).ends_with("Host key verification failed.") ||
        !destination.options.empty())
      throw;
    fail("{} Its key is unknown or has changed; check it with `ssh {}`", error.what(),
         shell_word(destination.name));
  }
}

std::vector<std::string> forget_far_copies(FdRef sandbox) {
  std::vector<std::string> failures;
  const Fd folder = try_open(sandbox, kCopies, kOpenFolder);
  for (const FolderEntry& entry : folder ? list_folder(folder) : std::vector<FolderEntry>()) {
    try {
      const Removal removal = decode_removal(read_file(folder, entry.name));
      if (const std::optional<std::string> failure = removal.perform())
        fail("on {}: {}", removal.name, *failure);
    } catch (const Error& error) {
      failures.push_back(fmt::format("a copy of the sandbox's files stays {}", error.what()));
    }
  }
  return failures;
}

}  // namespace cordon
