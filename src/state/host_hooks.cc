#include "state/host_hooks.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "plan/host/caller.h"
#include "plan/host/git_directories.h"
#include "plan/host/git_settings.h"
#include "sys/process.h"
#include "workspace/risk.h"

namespace cordon::state {
namespace {

class Finder {
 public:
  explicit Finder(const std::string& workspace) : workspace_(workspace) {}

  // Reads every system and user config file, including those that only other environment variables
  // would select.
  void read_settings(const std::string& work_tree) {
    for (const std::string& file :
         {std::string("/etc/gitconfig"), environment_value("GIT_CONFIG_SYSTEM"),
          environment_value("GIT_CONFIG_GLOBAL"), join(home_, ".gitconfig"),
          join(home_, ".config/git/config"), join(plan::settings_home(home_), "git/config")}) {
      if (file.starts_with('/')) read_config(file, work_tree, 0);
    }
  }

  void read_repository(const std::string& directory, const std::string& work_tree) {
    read_settings(work_tree);
    for (const char* name : {"config", "config.worktree"})
      read_config(join(directory, name), work_tree, 0);
    const std::string hooks = join(directory, "hooks");
    if (try_read_link(kCurrentDirectory, hooks)) add(hooks);
    add_link_targets(hooks, true);
    read_submodules(join(directory, "modules"));
  }

  void read_config(const std::string& file, const std::string& work_tree, int depth) {
    constexpr int kMaxIncludeDepth = 10;
    add(file);
    for (const auto& entry :
         plan::parse_git_config(try_read_file(kCurrentDirectory, file).value_or(""))) {
      const std::string name = entry.section + "." + entry.key;
      if (name == "core.hookspath" && !entry.value.empty()) {
        const std::string directory = plan::absolute_path(entry.value, work_tree, home_);
        add(directory);
        add_link_targets(directory, true);
      } else if ((name == "include.path" || name == "includeif.path") && depth < kMaxIncludeDepth) {
        const std::string included = plan::absolute_path(entry.value, parent_of(file), home_);
        read_config(included, work_tree, depth + 1);
      } else if (names_a_command(entry)) {
        add_scripts(entry.value, work_tree);
      }
    }
  }

  static bool names_a_command(const plan::GitConfigEntry& entry) {
    constexpr auto kKeys = std::to_array<std::string_view>({"command",
                                                            "cmd",
                                                            "clean",
                                                            "smudge",
                                                            "process",
                                                            "textconv",
                                                            "driver",
                                                            "external",
                                                            "fsmonitor",
                                                            "editor",
                                                            "pager",
                                                            "sshcommand",
                                                            "askpass",
                                                            "helper",
                                                            "program",
                                                            "difffilter",
                                                            "gitproxy",
                                                            "alternaterefscommand",
                                                            "defaultkeycommand",
                                                            "packobjectshook"});
    return std::ranges::count(kKeys, entry.key) > 0 || entry.section == "pager" ||
           (entry.section == "alias" && entry.value.starts_with('!'));
  }

  // Git runs the command with a shell, at the top of the work tree.
  void add_scripts(std::string command, const std::string& work_tree) {
    std::ranges::replace_if(
        command,
        [](char letter) {
          return std::string_view("!\"'`;&|()<>=\t\n").find(letter) != std::string::npos;
        },
        ' ');
    for (std::string_view word : split(command, ' ')) {
      // As in "$(git rev-parse --show-toplevel)/script".
      for (const std::string& path :
           {plan::absolute_path(std::string(word), work_tree, home_),
            normalize(join(work_tree, word.substr(word.starts_with('/') ? 1 : 0)))}) {
        const ResolvedPath script = resolve_path(path);
        if (script.exists() ? S_ISREG(script.status.st_mode) : word.find('/') != std::string::npos)
          add(path);
      }
    }
  }

  void add_link_targets(const std::string& directory, bool of_all) {
    const Fd listing = try_open(kCurrentDirectory, directory, kOpenDirectory);
    if (!listing) return;
    for (const DirectoryEntry& entry : list_directory(listing)) {
      if (S_ISLNK(entry.type) && (of_all || !workspace::risk_of_path(entry.name).empty()))
        add(join(directory, entry.name));
    }
  }

  workspace::PathSet found;

 private:
  // A submodule's name may contain slashes, so its directory is recognized by its config file.
  void read_submodules(const std::string& directory) {
    if (const auto config = try_read_file(kCurrentDirectory, join(directory, "config"))) {
      for (const plan::GitConfigEntry& entry : plan::parse_git_config(*config)) {
        if (entry.section == "core" && entry.key == "worktree")
          return read_repository(directory, plan::absolute_path(entry.value, directory, home_));
      }
      return;
    }
    const Fd listing = try_open(kCurrentDirectory, directory, kOpenDirectory | O_NOFOLLOW);
    for (const DirectoryEntry& entry :
         listing ? list_directory(listing) : std::vector<DirectoryEntry>()) {
      if (S_ISDIR(entry.type)) read_submodules(join(directory, entry.name));
    }
  }

  // Also adds each symlink on the way to `path`, since replacing one has the same effect.
  void add(const std::string& path) {
    ResolvedPath resolved = resolve_path(path);
    resolved.links.push_back({resolved.path, ""});
    for (const Link& step : resolved.links) {
      if (step.path != workspace_ && is_within(step.path, workspace_))
        found.emplace(relative_to(step.path, workspace_));
    }
  }

  const std::string& workspace_;
  const std::string home_ = environment_value("HOME");
};

}  // namespace

workspace::PathSet find_host_hooks(const std::string& workspace) {
  Finder finder(workspace);
  const std::optional<plan::OutsideRepository> outside = plan::find_outside_repository(workspace);
  const std::string repository = outside ? outside->directory.path : join(workspace, ".git");
  finder.read_repository(repository, workspace);
  if (const std::optional<std::string> own =
          outside ? plan::find_git_directory(workspace) : std::nullopt)
    finder.read_config(join(*own, "config.worktree"), workspace, 0);
  finder.add_link_targets(workspace, false);
  return std::move(finder.found);
}

}  // namespace cordon::state
