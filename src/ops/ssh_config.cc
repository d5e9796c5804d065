#include "ops/ssh_config.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "sys/files.h"
#include "sys/resolve.h"
#include "sys/subprocess.h"

namespace cordon::ops {
namespace {

constexpr const char* kOwnSshFile = "cordon.conf";
constexpr std::string_view kOwnSshHeading = "# Written by `cordon ssh-config`.\n";

// A path goes through ssh's own quoting and expansions, and in ProxyCommand through a shell's too.
std::string path_for_ssh(const std::string& path) {
  if (path.find_first_of("\"'\\$*?[") != std::string::npos || printable(path) != path)
    fail("ssh's configuration cannot name the path {}; use one without quotes or wildcards", path);
  return path;
}

std::string without_tokens(const std::string& text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '%' ? 2 : 1, letter);
  return escaped;
}

std::string ssh_directory(const plan::Place& place) { return join(place.caller.home.path, ".ssh"); }

std::string include_line(const plan::Place& place) {
  return fmt::format("Include \"{}\"\n", path_for_ssh(join(ssh_directory(place), kOwnSshFile)));
}

bool is_foreign(const std::string& path) {
  return stat_entry(kCurrentDirectory, path) &&
         !try_read_file(kCurrentDirectory, path).value_or("").starts_with(kOwnSshHeading);
}

// A new file would leave the other hard links behind. The space is taken before anything moves.
void rewrite_in_place(const std::string& path, const std::string& text) {
  const Fd file = open_file(kCurrentDirectory, path, O_WRONLY);
  const auto size = static_cast<off_t>(text.size());
  if (size > 0 && fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
    fail_errno("write {}", path);
  write_all(file, text, path);
  check(ftruncate(file.get(), size), "write {}", path);
  check(fsync(file.get()), "write {}", path);
}

// Keeps the file's mode, and any link to it, as dotfile managers make.
bool rewrite_user_config(const plan::Place& place, bool includes) {
  const ResolvedPath file = resolve_path(join(ssh_directory(place), "config"));
  const std::string line = include_line(place);
  const std::string old = file.exists() ? read_file(kCurrentDirectory, file.path) : "";
  std::string text = old;
  if (const size_t at = ("\n" + text).find("\n" + line); at != std::string::npos)
    text.erase(at, line.size());
  if (includes) text.insert(0, line);
  if (text == old) return false;
  try {
    if (file.exists() && file.status.st_nlink > 1) {
      rewrite_in_place(file.path, text);
      return true;
    }
    const Fd directory =
        open_file(kCurrentDirectory, std::string(parent_of(file.path)), kOpenDirectory);
    const std::string name(base_name(file.path));
    replace_file_durably(directory, name, text);
    if (file.exists())
      set_mode(open_file(directory, name, O_PATH), file.status.st_mode & 0777, file.path);
  } catch (const Error& error) {
    fail("cannot change {}: {}; {} this first line yourself: {}", file.path,
         describe_errno(error.code()), includes ? "add" : "remove", trim(line));
  }
  return true;
}

}  // namespace

std::string ssh_config_block(const plan::Place& place) {
  const std::string state = without_tokens(path_for_ssh(place.state_directory.path));
  const std::string program =
      without_tokens(path_for_ssh(read_link(kCurrentDirectory, "/proc/self/exe")));
  const ProgramResult key = run_tool({plan::find_helper("cordon-ssh"), place.state_directory.path});
  if (key.status != 0) fail("cannot make the ssh host key: {}", error_line(key.output));
  // A name with a quote could end the shell's quoting, so it does not match.
  return fmt::format(R"({6}Host *{0} "!*'*"
  ProxyCommand {1} {2} {3} '%h'
  HostName %h
  CanonicalizeHostname no
  ProxyUseFdpass no
  HostKeyAlias {4}
  HostKeyAlgorithms ssh-ed25519
  UserKnownHostsFile "{5}"
  StrictHostKeyChecking yes
  UpdateHostKeys no
  CheckHostIP no
  Compression no
  ForwardAgent no
  ForwardX11 no
)",
                     kSshDomain, shell_word(program), kSshProxyCommand, shell_word(state),
                     kSshHostAlias, join(join(state, kSshDirectory), kSshKnownHosts),
                     kOwnSshHeading);
}

std::string install_ssh_config(const plan::Place& place) {
  if (const std::string own = join(ssh_directory(place), kOwnSshFile); is_foreign(own))
    fail("{} was not written by Cordon; move it away, or use `cordon ssh-config --print`", own);
  const std::string block = ssh_config_block(place);
  make_directories(ssh_directory(place), 0700);
  replace_file(open_file(kCurrentDirectory, ssh_directory(place), kOpenDirectory), kOwnSshFile,
               block);
  rewrite_user_config(place, true);
  return join(ssh_directory(place), kOwnSshFile);
}

bool remove_ssh_config(const plan::Place& place) {
  const std::string own = join(ssh_directory(place), kOwnSshFile);
  if (is_foreign(own)) fail("{} was not written by Cordon, so it stays, and its Include too", own);
  const bool was_included = rewrite_user_config(place, false);
  const bool existed = try_stat(kCurrentDirectory, own).has_value();
  remove_file(kCurrentDirectory, own);
  return was_included || existed;
}

}  // namespace cordon::ops
