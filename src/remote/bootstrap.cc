#include "remote/bootstrap.h"

#include <sys/utsname.h>

#include "base/text.h"
#include "plan/host/facts.h"
#include "protocol/remote_messages.h"
#include "workspace/tree_reader.h"

namespace cordon::remote {
namespace {

using namespace std::chrono_literals;

constexpr std::array kPrograms = {"cordon-guest", "cordon-remote"};

// These scripts survive single quotes in any login shell: they contain no single quote, backslash,
// newline or exclamation mark.
constexpr std::string_view kFindDirectory =
    R"(b=$1; [ "$b" = - ] && b=${XDG_CACHE_HOME:-$HOME/.cache}/cordon-far; )";
// The host sends each program only when the script asks for it, as `head` may read ahead. `ln`
// keeps a program that a concurrent start has installed, and whose inode it is about to mount.
constexpr std::string_view kInstall =
    R"(d=$b/$2; umask 077; echo; echo "cordon: on $(uname -sm) "; mkdir -p "$d" || exit; )"
    R"(for p in $3 $4; do f=$d/${p%:*}; [ -x "$f" ] && continue; echo "cordon: need ${p%:*}"; )"
    R"(head -c ${p#*:} >"$f.$$" && [ $(wc -c <"$f.$$") -eq ${p#*:} ] && chmod 755 "$f.$$" && )"
    R"({ ln "$f.$$" "$f" 2>/dev/null || [ -x "$f" ] || mv -f "$f.$$" "$f"; }; )"
    R"(s=$?; rm -f "$f.$$"; [ $s = 0 ] || exit 1; done; shift 4; )"
    R"(exec "$d/cordon-remote" "$b" "$@")";
constexpr std::string_view kRemoveCopy =
    R"(d=$b/sandboxes/$2; [ -d "$d" ] || exit 0; chmod -R u+rwx "$d"; rm -rf "$d")";

Argv script(std::string_view text, const std::string& directory) {
  return {"sh", "-c", fmt::format("{}{}", kFindDirectory, text), "sh",
          directory.empty() ? "-" : directory};
}

void check_system(std::string_view system, const std::string& place) {
  utsname own{};
  uname(&own);
  if (trim(system) != fmt::format("Linux {}", own.machine))
    fail("{} is '{}', and this Cordon's programs are for Linux {}", place, trim(system),
         own.machine);
}

}  // namespace

Argv bootstrap_command(const std::string& directory, const std::string& part,
                       const Argv& arguments) {
  std::string fingerprints;
  Argv sizes;
  for (const char* name : kPrograms) {
    const Fd program = open_file(kCurrentDirectory, plan::find_helper(name), O_RDONLY);
    sizes.push_back(fmt::format("{}:{}", name, stat_of(program).st_size));
    if (part.empty()) fingerprints += workspace::fingerprint(program);
  }
  Argv argv = script(kInstall, directory);
  argv.push_back(part.empty() ? "programs/" + to_hex(workspace::fingerprint_of(fingerprints))
                              : part);
  append(argv, sizes);
  append(argv, arguments);
  return argv;
}

Argv remove_copy_command(const std::string& directory, const std::string& key) {
  Argv argv = script(kRemoveCopy, directory);
  argv.push_back(key);
  return argv;
}

// Skips lines without the prefix, as a login script may print anything first.
std::string read_agent_line(Tool& transport, const std::string& place) {
  const Clock::time_point deadline = Clock::now() + 10min;
  while (const std::optional<std::string> line = transport.read_line(deadline)) {
    if (line->starts_with(protocol::kAgentLinePrefix))
      return line->substr(protocol::kAgentLinePrefix.size(), 200);
  }
  transport.finish();
  fail("cannot start on {}: {} says: {}", place, transport.name(), transport.last_error_line());
}

std::string bootstrap_agent(Tool& transport, const std::string& place) {
  for (size_t count = 0; count < 2 + kPrograms.size(); ++count) {
    const std::string line = read_agent_line(transport, place);
    if (line.starts_with("ready ")) return line.substr(line.find(' ') + 1);
    if (line.starts_with("on ")) check_system(line.substr(line.find(' ')), place);
    for (const char* name : kPrograms) {
      if (line == fmt::format("need {}", name))
        transport.write(read_file(kCurrentDirectory, plan::find_helper(name)),
                        Clock::now() + 10min);
    }
  }
  fail("{} does not answer as Cordon's agent would", place);
}

}  // namespace cordon::remote
