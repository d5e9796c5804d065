#include "backend/landlock/paths.h"

#include <set>

#include "base/path.h"
#include "confine/mount_points.h"
#include "sys/tree.h"

namespace cordon::backend {
namespace {

using Kind = plan::Mount::Kind;
using Paths = std::set<std::string, PathOrder>;

// Hides what is not world-readable under `top`. Root's workload keeps uid 0, so file modes alone
// would let it read the system's secrets.
void add_unreadable(const std::string& top, Paths& hidden) {
  const Fd directory = try_open(kCurrentDirectory, top, kOpenDirectory);
  if (!directory) return;
  for (const auto& [name, type] : list_directory(directory)) {
    const std::optional<Stat> status = type == S_IFLNK ? std::nullopt : stat_entry(directory, name);
    if (!status) continue;
    const mode_t needed = S_ISDIR(status->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if ((status->st_mode & needed) != needed) {
      hidden.insert(join(top, name));
    } else if (S_ISDIR(status->st_mode)) {
      add_unreadable(join(top, name), hidden);
    }
  }
}

// A Landlock rule cannot be revoked for a path beneath it, so a directory that contains a hidden
// path is granted entry by entry.
void grant(const std::string& path, Access access, const Paths& hidden,
           std::vector<protocol::PathRule>& rules) {
  const auto next = hidden.upper_bound(path);
  if (next == hidden.end() || !is_within(*next, path)) return rules.push_back({path, access});
  rules.push_back({path, Access::list});
  for (const DirectoryEntry& entry : list_directory(open_without_links(path, kOpenDirectory))) {
    const std::string inner = join(path, entry.name);
    if (entry.type != S_IFLNK && !hidden.contains(inner)) grant(inner, access, hidden, rules);
  }
}

// Returns an empty Fd if `mount` is not in the private home.
Fd open_parent_in_home(const plan::Mount& mount, const plan::Plan& plan) {
  const plan::Mount* home = plan.mount_containing(parent_of(mount.target));
  if (home == nullptr || home->source != plan.home) return {};
  return confine::make_directories_in(open_without_links(plan.home, O_PATH),
                                      relative_to(parent_of(mount.target), home->target), plan);
}

// Creates the files that stand in for `mount`. Tools look for their own directories in $HOME, so
// the private home gets a symlink to each real one.
void create_files_for(const plan::Mount& mount, const plan::Plan& plan) {
  if (mount.kind == Kind::memory || mount.kind == Kind::directory)
    make_directories(plan.inside_path(mount.target), S_IRWXU);
  if (mount.kind == Kind::file && is_within(mount.target, plan::kOwnDirectory)) {
    const std::string path = plan.inside_path(mount.target);
    make_directories(std::string(parent_of(path)), S_IRWXU);
    create_file(kCurrentDirectory, path, mount.source, 0444);
  }
  if (mount.kind != Kind::seed && mount.kind != Kind::host && mount.kind != Kind::link) return;
  const Fd directory = open_parent_in_home(mount, plan);
  if (!directory) return;
  if (mount.kind == Kind::seed) return confine::place_seed(directory, mount, plan);
  const std::string name(base_name(mount.target));
  // A link that the host lacks, such as one to a moved toolchain, keeps its own text.
  const bool is_own_link =
      mount.kind == Kind::link && try_read_link(kCurrentDirectory, mount.target) != mount.source;
  if (!confine::has_data(directory, name))
    confine::place_link(directory, name, is_own_link ? mount.source : mount.target, plan);
}

}  // namespace

std::vector<protocol::PathRule> prepare_paths(const plan::Plan& plan) {
  Paths hidden;
  if (plan.is_hosts_root()) add_unreadable("/etc", hidden);
  for (const plan::Mount& mount : plan.mounts) {
    // Nothing is mounted over the real workspace and home, which may lie in a granted directory.
    if (mount.kind == Kind::mask || mount.kind == Kind::storage) hidden.insert(mount.target);
  }
  std::vector<protocol::PathRule> rules;
  for (const plan::Mount& mount : plan.mounts) {
    create_files_for(mount, plan);
    if (const std::optional<Access> access = confine::access_for(mount);
        access && mount.kind != Kind::file)
      grant(plan.inside_path(mount.target), *access, hidden, rules);
  }
  return rules;
}

}  // namespace cordon::backend
