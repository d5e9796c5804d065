#include "sandbox/host_hooks.h"

#include "plan/caller.h"
#include "plan/git_folders.h"
#include "plan/git_settings.h"
#include "sys/process.h"
#include "workspace/risk.h"

namespace cordon {
namespace {

class Finder {
 public:
  explicit Finder(const std::string& workspace) : workspace_(workspace) {}

  void read_config(const std::string& file, int depth) {
    constexpr int kDeepestInclude = 10;
    for (const auto& entry : parse_git_config(try_read_file(kCurrentFolder, file).value_or(""))) {
      const std::string name = entry.section + "." + entry.key;
      if (name == "core.hookspath" && !entry.value.empty()) {
        const std::string folder = absolute_path(entry.value, workspace_, home_);
        add(folder);
        add_link_targets(folder, true);
      } else if ((name == "include.path" || name == "includeif.path") && depth < kDeepestInclude) {
        const std::string included = absolute_path(entry.value, parent_of(file), home_);
        add(included);
        read_config(included, depth + 1);
      }
    }
  }

  void add_link_targets(const std::string& folder, bool of_all) {
    const Fd listing = try_open(kCurrentFolder, folder, kOpenFolder);
    if (!listing) return;
    for (const FolderEntry& entry : list_folder(listing)) {
      if (S_ISLNK(entry.type) && (of_all || !risk_of_path(entry.name).empty()))
        add(join(folder, entry.name));
    }
  }

  PathSet found;

 private:
  // With the links on the way, since replacing one of those does as much.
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

PathSet find_host_hooks(const std::string& workspace) {
  Finder finder(workspace);
  const std::optional<OutsideRepository> outside = find_outside_repository(workspace);
  const std::string repository = outside ? outside->folder.path : join(workspace, ".git");
  finder.read_config(join(environment_value("HOME"), ".gitconfig"), 0);
  finder.read_config(join(repository, "config"), 0);
  finder.add_link_targets(join(repository, "hooks"), true);
  finder.add_link_targets(workspace, false);
  return std::move(finder.found);
}

}  // namespace cordon
