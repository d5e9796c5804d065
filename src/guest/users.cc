#include "guest/users.h"

#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "confine/filter.h"
#include "protocol/sudo.h"
#include "sys/capabilities.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/subprocess.h"

namespace cordon::guest {
namespace {

constexpr const char* kUsersFile = "/etc/passwd";
constexpr const char* kGroupsFile = "/etc/group";

// The workload may have put a FIFO there, on which the guest must not wait.
std::string read_account_table(const char* path) {
  const Fd file = try_open(kCurrentDirectory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  return file && S_ISREG(stat_of(file).st_mode) ? read_all(file, 16 << 20) : "";
}

// Each line of the map is "FIRST OUTSIDE COUNT".
bool is_mapped_id(std::string_view map, uid_t id) {
  return std::ranges::any_of(split(map, '\n'), [&](std::string_view line) {
    const std::vector<std::string_view> extent = split(line, ' ');
    const auto number = [&](size_t index) { return parse_number<uint64_t>(extent[index]); };
    return extent.size() == 3 && id - number(0).value_or(0) < number(2).value_or(0);
  });
}

// Returns false if the table has the line's name or id already.
bool add_table_entry(const char* path, const std::string& line) {
  const std::string table = line.empty() ? "" : read_account_table(path);
  const auto is_taken = [&](std::string_view each) {
    return account_field(each, 0) == account_field(line, 0) ||
           account_field(each, 2) == account_field(line, 2);
  };
  if (line.empty() || std::ranges::any_of(split(table, '\n'), is_taken)) return false;
  const Fd file = open_file(kCurrentDirectory, path,
                            O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY, 0644);
  write_all(file, (table.empty() || table.ends_with('\n') ? "" : "\n") + line + "\n", path);
  return true;
}

void add_account(const protocol::CommandUser& user) {
  if (!add_table_entry(kUsersFile, user.added_account)) return;
  add_table_entry(kGroupsFile, user.added_group);
  const std::optional<Account> account =
      find_user(account_field(user.added_account, 0), user.added_account, "");
  if (!account || try_stat(kCurrentDirectory, account->home)) return;
  make_directories(account->home, 0755);
  set_owner(kCurrentDirectory, account->home, {account->uid, account->gid});
}

}  // namespace

UserChange plan_user_change(const std::string& user, bool has_sudo) {
  using Method = UserChange::Method;
  std::optional<Account> account =
      find_user(user, read_account_table(kUsersFile), read_account_table(kGroupsFile));
  if (!account) fail("the sandbox has no user {}", user);
  const std::string uids = try_read_file(kCurrentDirectory, "/proc/self/uid_map").value_or("");
  if (holds_capability(CAP_SETUID) && is_mapped_id(uids, 0) && is_mapped_id(uids, 1)) {
    const std::string gids = try_read_file(kCurrentDirectory, "/proc/self/gid_map").value_or("");
    if (!is_mapped_id(uids, account->uid) || !is_mapped_id(gids, account->gid))
      fail("the sandbox's ids do not reach to those of {}, {}:{}", user, account->uid,
           account->gid);
    std::erase_if(account->groups, [&](gid_t group) { return !is_mapped_id(gids, group); });
    return {*account, Method::set_ids, has_sudo && account->uid != 0};
  }
  const bool names_group = user.find(':') != std::string::npos;
  if (account->uid == getuid() && (!names_group || account->gid == getgid())) return {*account};
  if (account->uid != 0 || account->gid != 0) {
    fail(
        "cannot become {} from {}:{}; other users need a sandbox with several ids, as --user root "
        "gives on an image",
        user, getuid(), getgid());
  }
  if (!has_sudo) fail("the sandbox's policy does not allow root; start it with --sudo");
  return {*account, Method::emulate_root};
}

void change_user(const UserChange& change) {
  const Account& account = change.account;
  if (change.method == UserChange::Method::set_ids)
    return switch_user(account.uid, account.gid, account.groups, change.keeps_capabilities);
  if (change.method != UserChange::Method::emulate_root) return;
  load_filter(confine::emulated_root_program());
  if (access(protocol::kRecordsOwnersFile, F_OK) < 0) load_filter(confine::no_chown_program());
}

UserChange prepare_user(message::Spawn& request) {
  const protocol::CommandUser& user = request.user;
  try {
    add_account(user);
  } catch (const Error& error) {
    debug("the user gets no account: {}", error.what());
  }
  if (user.name.empty()) return {};
  UserChange change = plan_user_change(user.name, user.has_sudo);
  const Account& account = change.account;
  if (account.uid == getuid() && !user.has_others_variables) return change;
  Argv variables = emulation_variables(change);
  const auto sets_git_settings = [](const std::string& each) {
    return each.starts_with("GIT_CONFIG_COUNT=");
  };
  // The workspace belongs to root, and git would refuse it.
  if (change.keeps_capabilities && std::ranges::none_of(request.environment, sets_git_settings))
    variables = {"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*"};
  for (const std::string& each : request.environment) {
    if (each.starts_with("USER=") || each.starts_with("LOGNAME="))
      variables.push_back(each.substr(0, each.find('=') + 1) + name_of(account));
  }
  if (!user.keeps_home) variables.push_back("HOME=" + home_of(account));
  request.environment = with_changes(std::move(request.environment), variables);
  return change;
}

// From version 5.3 bash asks with getresuid, which a filter cannot answer, unless it is given UID
// and EUID. As root, git trusts the repositories of SUDO_UID.
Argv emulation_variables(const UserChange& change) {
  if (change.method != UserChange::Method::emulate_root) return {};
  return {"UID=0", "EUID=0", fmt::format("SUDO_UID={}", getuid())};
}

std::string name_of(const Account& account) {
  if (!account.name.empty()) return account.name;
  return account.uid == 0 ? "root" : std::to_string(account.uid);
}

std::string home_of(const Account& account) { return account.home.empty() ? "/" : account.home; }

}  // namespace cordon::guest
