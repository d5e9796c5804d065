#include "plan/host/caller.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

uint64_t number_in(std::string_view text) { return parse_number<uint64_t>(text).value_or(0); }

std::string table(const std::string& path) {
  return try_read_file(kCurrentDirectory, path).value_or("") + "\n";
}

// /proc/sys is owned by the real root, so it shows uid 0 only where uid 0 maps to that.
bool is_kernel_root() {
  const std::optional<Stat> sysctls = try_stat(kCurrentDirectory, "/proc/sys");
  return geteuid() == 0 && (!sysctls || sysctls->st_uid == 0);
}

}  // namespace

uid_t choose_unused_id(std::string_view accounts, std::string_view ranges, std::string_view map) {
  const auto is_free = [&](uint64_t id) {
    const auto names_it = [&](std::string_view line) {
      return number_in(account_field(line, 2)) == id || number_in(account_field(line, 3)) == id;
    };
    const auto range_contains_it = [&](std::string_view line) {
      return id - number_in(account_field(line, 1)) < number_in(account_field(line, 2));
    };
    const auto maps_it = [&](std::string_view line) {
      const auto extent = split(line, ' ');
      return extent.size() == 3 && id - number_in(extent[0]) < number_in(extent[2]);
    };
    return std::ranges::none_of(split(accounts, '\n'), names_it) &&
           std::ranges::none_of(split(ranges, '\n'), range_contains_it) &&
           std::ranges::any_of(split(map, '\n'), maps_it);
  };
  // Distributions and systemd leave both ranges unused; the second fits a container's 65536 ids.
  for (const uid_t first : {0x7c0d0000U, 65520U}) {
    for (uid_t id = first; id < first + 14; ++id) {
      if (is_free(id)) return id;
    }
  }
  fail("cannot find an unused user id for root's workload; run Cordon as an ordinary user");
}

Caller identify_caller() {
  Caller caller{.ids = {geteuid(), getegid()}, .is_root = is_kernel_root()};
  if (getuid() != caller.ids.uid || getgid() != caller.ids.gid) {
    fail("Cordon must not be set-id: its real and effective ids differ");
  }
  const std::string accounts = table("/etc/passwd");
  caller.workload = caller.ids;
  if (caller.is_root) {
    const uid_t id =
        choose_unused_id(accounts + table("/etc/group"),
                         table("/etc/subuid") + table("/etc/subgid"), table("/proc/self/uid_map"));
    caller.workload = {id, id};
  }

  const std::optional<std::string_view> account = find_account(accounts, caller.ids.uid);
  caller.name = account ? account_field(*account, 0) : environment_value("USER");
  if (caller.name.empty() || caller.name.find_first_of(":/\n") != std::string::npos) {
    caller.name = "user";
  }
  const std::string account_home(account ? account_field(*account, 5) : "");
  caller.home_as_named = environment_value("HOME");
  if (!caller.home_as_named.starts_with('/')) caller.home_as_named = account_home;
  if (!caller.home_as_named.starts_with('/') || normalize(caller.home_as_named) == "/") {
    caller.home_as_named = "/home/" + caller.name;
  }
  caller.home = resolve_path(caller.home_as_named);
  if (account_home.starts_with('/') && account_home != caller.home_as_named) {
    caller.account_home = resolve_path(account_home).path;
  }
  for (const std::string_view line : split(accounts, '\n')) {
    constexpr uint64_t kFirstPerson = 1000;
    const uint64_t id = number_in(account_field(line, 2));
    if (id == 0 || id >= kFirstPerson) caller.other_homes.emplace_back(account_field(line, 5));
  }
  caller.accounts = accounts;
  return caller;
}

std::string settings_home(std::string_view home) {
  const std::string chosen = environment_value("XDG_CONFIG_HOME");
  return chosen.starts_with('/') ? chosen : join(home, ".config");
}

std::string absolute_path(std::string_view path, std::string_view from, std::string_view home) {
  if (path == "~" || path.starts_with("~/")) return join(home, relative_to(path, "~"));
  return path.starts_with('/') ? std::string(path) : join(from, path);
}

}  // namespace cordon::plan
