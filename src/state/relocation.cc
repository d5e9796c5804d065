#include "state/relocation.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/git_directories.h"
#include "state/rebinding.h"
#include "state/reserve.h"
#include "state/staging.h"
#include "state/workspace_index.h"
#include "state/writable.h"
#include "sys/directory_identity.h"

namespace cordon::state {
namespace {

// What belongs to a directory that has left its path for an unknown place is parked under a path
// that does not exist, so that nothing can be applied to the wrong directory.
constexpr std::string_view kParkedInfix = " (moved ";
constexpr size_t kParkedDigits = 6;

std::string parked_path(const std::string& path, const std::string& identity) {
  return fmt::format("{}{}{})", path, kParkedInfix, sha256_hex(identity).substr(0, kParkedDigits));
}

std::string unparked_path(const std::string& path) {
  const size_t infix = path.rfind(kParkedInfix);
  const bool has_suffix = infix != std::string::npos && path.ends_with(')') &&
                          path.size() == infix + kParkedInfix.size() + kParkedDigits + 1;
  return has_suffix ? path.substr(0, infix) : path;
}

std::string default_name(const std::string& path) {
  return policy::SandboxName::default_for(path).text();
}

// Empty if there is no such sandbox.
std::string workspace_of(const StateDirectory& state, const std::string& name) {
  return try_read_link(state.fd(), join(sandbox_path("", name), "workspace")).value_or("");
}

std::set<std::string> workspaces_with_sandboxes(const StateDirectory& state) {
  std::set<std::string> paths;
  for (const std::string& name : state.sandbox_names()) paths.insert(workspace_of(state, name));
  return paths;
}

bool has_sandbox(const StateDirectory& state, const std::string& path) {
  return std::ranges::any_of(state.sandbox_names(), [&](const std::string& name) {
    return workspace_of(state, name) == path;
  });
}

bool is_in_use(const StateDirectory& state, const std::string& path) {
  return has_sandbox(state, path) || workspace::Ledger::workspaces(state.fd()).contains(path);
}

bool is_parked(const std::string& path) { return path != unparked_path(path); }

bool is_description_old(const WorkspaceRecord& record) {
  constexpr int64_t kDay = 86'400'000'000'000;
  return wall_clock_now() - record.described > kDay;
}

// Where the recorded repository is, if that is known without a search. A work tree and a repository
// that point to each other belong together, even if the repository is a copy.
std::optional<std::string> known_repository(const WorkspaceRecord& record) {
  if (record.repository.empty() ||
      identify_directory(record.repository) == record.repository_identity)
    return record.repository;
  const auto outside = plan::find_outside_repository(record.path);
  if (!outside || (!outside->points_back &&
                   identify_directory(outside->directory.path) != record.repository_identity))
    return std::nullopt;
  return outside->directory.path;
}

bool is_current(const WorkspaceRecord& record, const std::string& path) {
  return record.path == path && !record.is_moving && !is_description_old(record) &&
         (record.repository.empty() ||
          identify_directory(record.repository) == record.repository_identity);
}

// Holds the lock on the index for its lifetime.
class Relocator {
 public:
  Relocator(const StateDirectory& state, const workspace::Notify& notify)
      : state_(state),
        notify_(notify),
        lock_(lock_workspaces(state)),
        records_(read_workspaces(state)) {
    for (auto& [identity, record] : records_) {
      if (record.is_moving) finish_move(identity);
    }
  }

  void follow(const std::string& identity, const std::string& path) {
    const auto occupant = std::ranges::find_if(records_, [&](const auto& each) {
      return each.first != identity && each.second.path == path;
    });
    if (occupant != records_.end()) displace(std::string(occupant->first), identity);

    if (!records_.contains(identity)) {
      if (has_sandbox(state_, path)) describe(identity, path);
      return;
    }
    const WorkspaceRecord& record = records_.at(identity);
    // A bind mount shows one directory at two paths, each of which has its own sandboxes.
    if (record.path != path && identify_directory(record.path) == identity) return;
    move(identity, path);
    if (is_description_old(record)) describe(identity, path);
  }

  // Without a record, a workspace merely cannot be followed, so a full disk is no failure.
  void describe(const std::string& identity, const std::string& path) {
    WorkspaceRecord& record =
        records_.try_emplace(identity, WorkspaceRecord{.path = path}).first->second;
    describe_project(record);
    try {
      write_workspace(state_, identity, record);
    } catch (const Error& error) {
      if (!is_disk_full(error.code())) throw;
    }
  }

 private:
  // The directory `newcomer` is now at the path of the directory `identity`.
  void displace(const std::string& identity, const std::string& newcomer) {
    const WorkspaceRecord& record = records_.at(identity);
    const std::string path = record.path;
    if (!record.is_moving && !is_in_use(state_, path)) {
      remove_workspace(state_, identity);
      records_.erase(identity);
      return;
    }
    const bool is_remounted = is_same_inode(identity, newcomer);
    const std::optional<std::string> found =
        is_remounted ? std::nullopt : find_directory(identity, path);
    if (!found && !record.is_moving && !records_.contains(newcomer) &&
        (is_remounted || resembles(record, path))) {
      change_identity(state_, identity, newcomer);
      records_[newcomer] = records_.extract(identity).mapped();
      records_[newcomer].described = 0;
      return;
    }
    // If two projects have swapped places, one must be parked to make room for the other.
    const bool is_free = found && std::ranges::none_of(records_, [&](const auto& each) {
                           return each.second.path == *found;
                         });
    move(identity, is_free ? *found : parked_path(path, identity));
  }

  void move(const std::string& identity, const std::string& path) {
    WorkspaceRecord& record = records_.at(identity);
    const std::string from = std::exchange(record.path, path);
    const bool has_repository_moved = !is_parked(path) && locate_repository(record);
    if (from == path && !has_repository_moved) return;
    if (from != path) record.former_paths.push_back(from);
    record.is_moving = true;
    write_workspace(state_, identity, record);
    finish_move(identity);
    const auto outside = plan::find_outside_repository(path);
    if (!record.repository.empty() && from != path && !is_parked(path) &&
        !(outside && outside->points_back))
      notify_(fmt::format("git has lost track of {}; `git worktree repair` fixes that", path));
  }

  // Returns whether the record has changed.
  static bool locate_repository(WorkspaceRecord& record) {
    std::optional<std::string> found = known_repository(record);
    if (!found && is_parked(record.repository)) return false;
    if (!found) found = find_directory(record.repository_identity, record.repository);
    const std::string path =
        found.value_or(parked_path(record.repository, record.repository_identity));
    const std::string identity = identify_directory(path).value_or(record.repository_identity);
    if (path == record.repository && identity == record.repository_identity) return false;
    record.former_repositories.push_back(std::exchange(record.repository, path));
    std::erase(record.former_repositories, path);
    record.repository_identity = identity;
    return true;
  }

  void finish_move(const std::string& identity) {
    WorkspaceRecord& record = records_.at(identity);
    if (!record.former_paths.empty() || !record.former_repositories.empty())
      leave_former_paths(identity, record);
    bool is_waiting = false;
    for (const std::string& name : state_.sandbox_names()) {
      if (rebinding_mark(state_, name) == identity) is_waiting |= !try_to_rebind(name, record);
    }
    if (is_waiting) return;
    record.is_moving = false;
    record.former_repositories.clear();
    write_workspace(state_, identity, record);
  }

  void leave_former_paths(const std::string& identity, WorkspaceRecord& record) {
    const auto is_former = [&](const std::string& path) {
      return std::ranges::count(record.former_paths, path) > 0;
    };
    const auto is_former_repository = [&](const std::string& path) {
      return std::ranges::count(record.former_repositories, path) > 0;
    };
    for (const std::string& name : state_.sandbox_names()) {
      const std::string path = workspace_of(state_, name);
      const bool has_moved =
          is_former(path) || (path == record.path && uses_former_repository(state_, name, record));
      if (has_moved && !rebinding_mark(state_, name)) mark_for_rebinding(state_, name, identity);
    }
    workspace::Ledger::edit_journals(state_.fd(), notify_, [&](workspace::Journal& journal) {
      std::string& root = journal.roots.front();
      if (!is_former(root) && root != record.path) return;
      if (journal.sandbox == default_name(root)) journal.sandbox = default_name(record.path);
      root = record.path;
      std::replace_if(journal.roots.begin() + 1, journal.roots.end(), is_former_repository,
                      record.repository);
    });
    for (const std::string& from : record.former_paths)
      remember_moved_paths(state_, from, record.path);
    if (!std::exchange(record.former_paths, {}).empty()) write_workspace(state_, identity, record);
  }

  // One sandbox's damage must not hold the others back.
  bool try_to_rebind(const std::string& name, const WorkspaceRecord& record) {
    try {
      auto directory = SandboxDirectory::open(state_, policy::SandboxName(name));
      if (!directory) return true;
      if (!directory->claim_for_edit()) return directory->is_removed();
      const bool has_work = holds_work(*directory);
      const std::string new_name = rebind(state_, *directory, record, notify_);
      if (has_work) announce(*directory, new_name, record.path);
      return true;
    } catch (const Error& error) {
      if (is_disk_full(error.code())) throw;
      notify_(
          fmt::format("warning: the sandbox {} cannot follow its project: {}", name, error.what()));
      return false;
    }
  }

  void announce(const SandboxDirectory& before, const std::string& name, const std::string& path) {
    const std::string from = unparked_path(before.workspace());
    if (is_parked(path)) {
      notify_(fmt::format(
          "{0} is now another project, so the sandbox {1} is set aside until Cordon runs in its "
          "own; if this is its project after all, run `cordon rebind {1}`",
          from, name));
    } else if (path != before.workspace()) {
      notify_(
          fmt::format("the sandbox {} has followed its project from {} to {}", name, from, path));
    }
  }

  const StateDirectory& state_;
  const workspace::Notify& notify_;
  Fd lock_;
  std::map<std::string, WorkspaceRecord> records_;  // by identity
};

}  // namespace

void follow_workspace(const StateDirectory& state, const std::string& path,
                      const std::optional<policy::SandboxName>& name,
                      const workspace::Notify& notify) {
  const std::optional<std::string> identity = identify_directory(path);
  const std::optional<WorkspaceRecord> record =
      identity ? read_workspace(state, *identity) : std::nullopt;
  if ((!identity || (record && is_current(*record, path))) &&
      !rebinding_mark(state, name ? name->text() : default_name(path)))
    return;
  retry_with_reserve(state.path(), [&] {
    Relocator relocator(state, notify);
    // The directory may have moved on during the wait for the lock.
    if (identity && identify_directory(path) == identity) relocator.follow(*identity, path);
  });
}

void follow_sandbox(const StateDirectory& state, const policy::SandboxName& name,
                    const workspace::Notify& notify) {
  follow_workspace(state, workspace_of(state, name.text()), name, notify);
}

void follow_all_workspaces(const StateDirectory& state, const workspace::Notify& notify) {
  for (const std::string& path : workspaces_with_sandboxes(state)) {
    try {
      follow_workspace(state, path, std::nullopt, notify);
    } catch (const Error& error) {
      notify(fmt::format("warning: {}: {}", path, error.what()));
    }
  }
}

std::optional<SandboxDirectory> open_default_sandbox(const StateDirectory& state,
                                                     const std::string& path) {
  const std::string usual = default_name(path);
  if (workspace_of(state, usual) == path && !rebinding_mark(state, usual))
    return SandboxDirectory::open(state, policy::SandboxName(usual));
  const std::optional<std::string> identity = identify_directory(path);
  const auto record = identity ? read_workspace(state, *identity) : std::nullopt;
  if (!record || !record->is_moving) return std::nullopt;
  for (const std::string& name : state.sandbox_names()) {
    if (rebinding_mark(state, name) == identity && name == default_name(workspace_of(state, name)))
      return SandboxDirectory::open(state, policy::SandboxName(name));
  }
  return std::nullopt;
}

std::string rebind_to(const StateDirectory& state, const policy::SandboxName& name,
                      const std::string& path, const workspace::Notify& notify) {
  const Fd lock = lock_workspaces(state);
  std::optional<SandboxDirectory> directory = SandboxDirectory::open(state, name);
  if (!directory) fail("there is no sandbox named {}; `cordon ls` lists them", name.text());
  if (!directory->claim_for_edit()) {
    fail("cannot rebind the sandbox {0} while it is running; run `cordon stop {0}` first",
         name.text());
  }
  WorkspaceRecord target{.path = path};
  if (const auto repository = try_read_link(directory->fd(), "trees/git/source")) {
    const auto outside = plan::find_outside_repository(path);
    if (!outside || !outside->points_back) {
      fail(
          "the sandbox {} is for a linked work tree, and git does not know {} as one; run `git "
          "worktree repair` first",
          name.text(), path);
    }
    target.repository = outside->directory.path;
    target.former_repositories = {*repository};
  }
  mark_for_rebinding(state, name.text(), kMarkedByUser);
  return rebind(state, *directory, target, notify);
}

std::optional<std::string> explain_lost_workspace(const SandboxDirectory& directory) {
  if (S_ISDIR(try_stat(kCurrentDirectory, directory.workspace()).value_or(Stat{}).st_mode))
    return std::nullopt;
  return fmt::format(
      "the sandbox {0} belongs to a project that is no longer at {1}; to give it to the project in "
      "its new place, run `cordon rebind {0}` there",
      directory.name().text(), unparked_path(directory.workspace()));
}

void check_repository_found(const SandboxDirectory& directory) {
  const std::string repository = try_read_link(directory.fd(), "trees/git/source").value_or("");
  if (!is_parked(repository)) return;
  fail(
      "the repository of the sandbox {} is no longer at {}; in its new place, run `git worktree "
      "repair {}`",
      directory.name().text(), unparked_path(repository), shell_word(directory.workspace()));
}

void report_orphans(const StateDirectory& state, const std::string& path,
                    const workspace::Notify& notify) {
  constexpr size_t kMaxReported = 3;
  const std::map<std::string, WorkspaceRecord> records = read_workspaces(state);
  size_t count = 0;
  for (const std::string& name : state.sandbox_names()) {
    const std::string workspace = workspace_of(state, name);
    if (S_ISDIR(try_stat(kCurrentDirectory, workspace).value_or(Stat{}).st_mode)) continue;
    const auto is_another_project = [&](const auto& each) {
      return each.second.path == workspace && !resembles(each.second, path);
    };
    try {
      const auto directory = SandboxDirectory::open(state, policy::SandboxName(name));
      if (!directory || directory->is_running() || !holds_work(*directory) ||
          std::ranges::any_of(records, is_another_project))
        continue;
      const std::optional<std::string> text = explain_lost_workspace(*directory);
      if (text && ++count <= kMaxReported) notify(*text);
    } catch (const Error&) {
      continue;  // another sandbox's damage must not fail this command; `ls` reports it
    }
  }
  if (count > kMaxReported)
    notify(fmt::format("`cordon ls` lists {} more like these", count - kMaxReported));
}

void record_workspace(const StateDirectory& state, const std::string& path,
                      const workspace::Notify& notify) {
  const std::optional<std::string> identity = identify_directory(path);
  if (!identity || read_workspace(state, *identity)) return;
  follow_workspace(state, path, std::nullopt, notify);
  report_orphans(state, path, notify);
}

void forget_workspace_if_unused(const StateDirectory& state, const std::string& path) {
  const std::optional<std::string> identity = identify_directory(path);
  if (!identity) return;
  const Fd lock = lock_workspaces(state);
  const std::optional<WorkspaceRecord> record = read_workspace(state, *identity);
  if (record && !record->is_moving && !is_in_use(state, record->path))
    remove_workspace(state, *identity);
}

void forget_unused_workspaces(const StateDirectory& state) {
  const Fd lock = lock_workspaces(state);
  std::set<std::string> used = workspaces_with_sandboxes(state);
  used.merge(workspace::Ledger::workspaces(state.fd()));
  for (const auto& [identity, record] : read_workspaces(state)) {
    if (!record.is_moving && !used.contains(record.path)) remove_workspace(state, identity);
  }
}

}  // namespace cordon::state
