#include "guest/sudo.h"

#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/users.h"
#include "protocol/sudo.h"
#include "sys/process.h"
#include "sys/subprocess.h"

namespace cordon::guest {
namespace {

constexpr const char* kSudoUsage =
    R"(usage: sudo [-EHbins] [-u USER] [-g GROUP] [-D DIR] [NAME=VALUE...] [COMMAND...]
       sudo -l [COMMAND] | -v | -k

This is Cordon's sudo. It asks for no password, reads no sudoers file, and keeps the environment.
)";

struct SudoRequest {
  enum class Action { run, list, validate, help, version };
  Action action = Action::run;
  std::string user;
  std::string group;
  std::string directory;
  bool keeps_home = false;
  bool sets_home = false;
  bool uses_shell = false;
  bool logs_in = false;
  bool detaches = false;
  bool forgets = false;  // -k, which may stand alone
  Argv variables;
  Argv command;
};

constexpr auto kSudoOptions = std::to_array<option>({
    {"askpass", no_argument, nullptr, 'A'},
    {"background", no_argument, nullptr, 'b'},
    {"bell", no_argument, nullptr, 'B'},
    {"chdir", required_argument, nullptr, 'D'},
    {"group", required_argument, nullptr, 'g'},
    {"help", no_argument, nullptr, 'h'},
    {"list", no_argument, nullptr, 'l'},
    {"login", no_argument, nullptr, 'i'},
    {"no-update", no_argument, nullptr, 'N'},
    {"non-interactive", no_argument, nullptr, 'n'},
    {"preserve-env", optional_argument, nullptr, 'E'},
    {"prompt", required_argument, nullptr, 'p'},
    {"remove-timestamp", no_argument, nullptr, 'K'},
    {"reset-timestamp", no_argument, nullptr, 'k'},
    {"set-home", no_argument, nullptr, 'H'},
    {"shell", no_argument, nullptr, 's'},
    {"stdin", no_argument, nullptr, 'S'},
    {"user", required_argument, nullptr, 'u'},
    {"validate", no_argument, nullptr, 'v'},
    {"version", no_argument, nullptr, 'V'},
    {},
});

void take_sudo_option(int letter, SudoRequest& request) {
  using Action = SudoRequest::Action;
  // sudo writes an id as "#1000".
  const auto name = [] { return std::string(optarg + (*optarg == '#' ? 1 : 0)); };
  switch (letter) {
    case 'b': request.detaches = true; break;
    case 'D': request.directory = optarg; break;
    case 'E':
      request.keeps_home |= optarg == nullptr || std::ranges::count(split(optarg, ','), "HOME") > 0;
      break;
    case 'g': request.group = name(); break;
    case 'H': request.sets_home = true; break;
    case 'h': request.action = Action::help; break;
    case 'i': request.logs_in = true; break;
    case 'k':
    case 'K': request.forgets = true; break;
    case 'l': request.action = Action::list; break;
    case 's': request.uses_shell = true; break;
    case 'u': request.user = name(); break;
    case 'V': request.action = Action::version; break;
    case 'v': request.action = Action::validate; break;
    default: break;  // the others are about the password
  }
}

// Options and NAME=VALUE may be mixed, up to the command or "--".
SudoRequest parse_sudo_arguments(Argv words) {
  words.insert(words.begin(), "sudo");
  const std::vector<char*> argv = c_strings(words);
  const int count = static_cast<int>(words.size());
  SudoRequest request;
  opterr = 0;
  while (optind < count) {
    const std::string& word = words[optind];
    const int letter =
        getopt_long(count, argv.data(), "+:ABbD:Eg:HhiKklNnp:Ssu:Vv", kSudoOptions.data(), nullptr);
    if (letter == ':') fail("{} needs a value", word);
    if (letter == '?')
      fail("Cordon's sudo does not support {}; `sudo --help` lists the options", word);
    if (letter >= 0) {
      take_sudo_option(letter, request);
    } else if (word != "--" && word.find('=') < word.find('/') && !word.starts_with('=')) {
      request.variables.push_back(words[optind++]);
    } else {
      break;
    }
  }
  request.command.assign(words.begin() + optind, words.end());
  return request;
}

// The shell gets each word as it is, except that it expands variables.
std::string escaped_for_shell(const Argv& words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (word.empty()) line += "''";
    for (const char each : word) {
      const bool is_plain = std::isalnum(static_cast<unsigned char>(each)) != 0 ||
                            std::string_view("_-$").find(each) != std::string_view::npos;
      line += each == '\n' ? "'\n'" : std::string(is_plain ? "" : "\\") + each;
    }
  }
  return line;
}

std::string path_for_sudo() {
  std::string path = environment_value("PATH");
  for (const char* directory :
       {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}) {
    if (std::ranges::count(split(path, ':'), directory) == 0)
      path += (path.empty() ? "" : ":") + std::string(directory);
  }
  return path;
}

// The rest of the environment stays, as it has the sandbox's proxy settings and trusted CAs.
Argv environment_for(const SudoRequest& request, const UserChange& change) {
  const Account& account = change.account;
  const std::string caller = environment_value("USER");
  Argv changes = {"PATH=" + path_for_sudo(),
                  "USER=" + name_of(account),
                  "LOGNAME=" + name_of(account),
                  "SUDO_USER=" + (caller.empty() ? std::to_string(getuid()) : caller),
                  fmt::format("SUDO_UID={}", getuid()),
                  fmt::format("SUDO_GID={}", getgid()),
                  "SUDO_COMMAND=" + join_strings(request.command, " ").substr(0, 4096)};
  if (account.uid != getuid() && (!request.keeps_home || request.sets_home || request.logs_in))
    changes.push_back("HOME=" + home_of(account));
  append(changes, emulation_variables(change));
  append(changes, request.variables);
  return with_changes(current_environment(), changes);
}

[[noreturn]] void become_sudo_command(const SudoRequest& request, const UserChange& change) {
  const Account& account = change.account;
  Argv argv = request.command;
  std::string program = argv.empty() ? "" : argv.front();
  if (request.uses_shell || request.logs_in) {
    program = request.logs_in ? "" : environment_value("SHELL");
    if (program.empty()) program = account.shell.empty() ? "/bin/sh" : account.shell;
    argv = {request.logs_in ? fmt::format("-{}", base_name(program)) : program};
    if (!request.command.empty()) append(argv, {"-c", escaped_for_shell(request.command)});
  }
  const Argv environment = environment_for(request, change);
  std::vector<char*> variables = c_strings(environment);
  environ = variables.data();
  change_user(change);
  if (!request.directory.empty()) {
    check(chdir(request.directory.c_str()), "enter {}", request.directory);
  } else if (const std::string home = environment_value("HOME");
             request.logs_in && chdir(home.c_str()) < 0) {
    fmt::print(stderr, "sudo: cannot enter {}: {}\n", home, describe_errno(errno));
  }
  if (request.detaches) {
    if (check(fork(), "go into the background") != 0) _exit(0);
    setpgid(0, 0);
  }
  execvp(program.c_str(), c_strings(argv).data());
  if (errno == ENOENT) fail("{}: command not found", program);
  fail_errno("run {}", program);
}

int perform_sudo(const SudoRequest& request) {
  using Action = SudoRequest::Action;
  if (request.action == Action::help || request.action == Action::version) {
    write_all(STDOUT_FILENO, request.action == Action::help ? kSudoUsage : "Cordon's sudo\n",
              "the output");
    return 0;
  }
  if (request.action == Action::run && request.command.empty() && !request.uses_shell &&
      !request.logs_in) {
    if (!request.forgets) fmt::print(stderr, "{}", kSudoUsage);
    return request.forgets ? 0 : 1;
  }
  std::string user = request.user;
  if (user.empty()) user = request.group.empty() ? "root" : std::to_string(getuid());
  if (!request.group.empty()) user += ":" + request.group;
  UserChange change = plan_user_change(user, access(protocol::kSudoAllowedFile, F_OK) == 0);
  change.keeps_capabilities = false;
  if (request.action == Action::run) become_sudo_command(request, change);
  if (request.action == Action::list) {
    const std::string line =
        request.command.empty() ? "    (ALL) NOPASSWD: ALL" : join_strings(request.command, " ");
    write_all(STDOUT_FILENO, line + "\n", "the output");
  }
  return 0;
}

}  // namespace

int run_sudo(const std::vector<std::string>& arguments) noexcept {
  try {
    return perform_sudo(parse_sudo_arguments(arguments));
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "sudo: %s\n", error.what()));
    return 1;
  }
}

}  // namespace cordon::guest
