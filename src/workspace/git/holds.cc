#include "workspace/git/holds.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

const Arrival* find_arrival(const Arrivals& arrivals, std::string_view path) {
  const auto found = std::ranges::lower_bound(arrivals, path, PathOrder(), &Arrival::path);
  return found != arrivals.end() && found->path() == path ? &*found : nullptr;
}

class RepositoryHold {
 public:
  RepositoryHold(const TreeArrivals& own, const TreeArrivals& workspace, const std::string& top)
      : own_(own), workspace_(workspace), top_(top) {}

  bool decide() {
    const bool has_diverged = has_own_state();
    const auto is_contested = [](const Arrival& arrival) {
      return arrival.action == Arrival::Action::wait && !arrival.host.stamp.is_directory();
    };
    const bool seems_free =
        !has_diverged && std::ranges::none_of(workspace_.arrivals, is_contested);
    if (seems_free && try_lock()) return false;
    PathSet rewritten;  // by a commit or a checkout
    bool is_held = has_diverged || seems_free;
    for (const Arrival& arrival : own_.arrivals) {
      if (!is_state(arrival.path()) || !own_.versions.is_index(arrival.path())) continue;
      PathSet paths = paths_that_differ(arrival.path());
      is_held |= std::ranges::any_of(workspace_.arrivals, [&](const Arrival& each) {
        return is_contested(each) && paths.contains(each.path());
      });
      if (has_head_moved(std::string(parent_of(arrival.path())))) rewritten.merge(paths);
    }
    if (!is_held && try_lock()) return false;
    for (Arrival& arrival : own_.arrivals) {
      if (is_state(arrival.path()) && !arrival.is_owed()) arrival.action = Arrival::Action::wait;
    }
    hold_work_tree(rewritten);
    return true;
  }

 private:
  [[nodiscard]] bool is_state(std::string_view path) const {
    return repository_of_state(own_.tree, path) == top_;
  }

  // An index that arrives alone needs no lock, and the host's `git status` often rewrites it.
  bool try_lock() {
    if (!own_.tree.is_live()) return true;
    PathSet directories;
    std::vector<std::string> branches;
    for (const Arrival& arrival : own_.arrivals) {
      const std::optional<GitLocation> at =
          is_state(arrival.path()) && !arrival.host.stamp.is_directory() && !arrival.is_owed()
              ? layout_.locate({arrival.path()})
              : std::nullopt;
      if (!at) continue;
      const bool is_branch = stores_refs(at->inner) && !is_temporary_git_file(at->inner) &&
                             (!is_within(at->inner, "refs") || is_within(at->inner, "refs/heads"));
      if (is_branch) branches.push_back(arrival.path());
      if (is_branch || at->inner == "index") directories.insert(at->directory);
    }
    return branches.empty() ||
           (std::ranges::all_of(directories, std::bind_front(&GitLocks::try_take, &own_.locks)) &&
            std::ranges::all_of(branches, std::bind_front(is_as_recorded, std::cref(own_.tree))));
  }

  // A lock file means that git is at work in the sandbox.
  bool has_own_state() {
    bool found = false;
    own_.tree.manifest().for_each(top_, [&](const std::string& path, ManifestEntry entry) {
      if (found || !entry.has(ManifestEntry::changed) || !is_state(path) ||
          entry.staged.is_directory() || (entry.base.is_directory() && !entry.staged.exists()))
        return;
      const GitLocation location = layout_.locate({path}).value_or(GitLocation());
      found = !is_auxiliary_git_file(location.inner) &&
              !own_.versions.reconcile(path, entry, own_.versions.host().stamp(path));
    });
    return found;
  }

  // The workspace's paths for which the host's index differs from the base. If there is no copy
  // of the base, the sandbox's index stands in, which may hold more paths back.
  PathSet paths_that_differ(const std::string& index) {
    const std::optional<std::string> work_tree =
        work_tree_of_index(own_.tree, index, workspace_.tree.host_path());
    if (!work_tree || !own_.versions.is_readable_on_host(index)) return {};
    const auto read = [&](TreeReader& side) {
      return GitIndex::parse(side.read(index, kMaxIndexBytes).value_or("")).value_or(GitIndex());
    };
    std::optional<GitIndex> base = GitIndex::parse(read_base_index(own_.tree, index).value_or(""));
    const GitIndex ours = base ? std::move(*base) : read(own_.versions.staged());
    const GitIndex theirs = read(own_.versions.host());
    // A split index does not list its entries, so any file may be among them.
    if (ours.is_split() || theirs.is_split()) return all_arrivals_in(*work_tree);
    PathSet paths;
    for (const auto& [one, other] : {std::tie(ours, theirs), std::tie(theirs, ours)}) {
      for (const GitIndex::Entry& entry : one.entries) {
        if (!other.has(entry)) paths.insert(join(*work_tree, entry.path));
      }
    }
    return paths;
  }

  [[nodiscard]] PathSet all_arrivals_in(const std::string& work_tree) const {
    PathSet paths;
    for (const Arrival& arrival : workspace_.arrivals) {
      if (is_within(arrival.path(), work_tree) && !git_directory_around(arrival.path()))
        paths.insert(arrival.path());
    }
    return paths;
  }

  // If not, the host has only staged its edits, and they arrive like any others.
  bool has_head_moved(const std::string& directory) {
    const std::string common = common_directory_of(directory);
    const std::string head =
        own_.versions.host().read(join(directory, "HEAD"), PATH_MAX).value_or("");
    const std::string_view branch = head.starts_with("ref: ") ? trim(head).substr(5) : "HEAD";
    return std::ranges::any_of(
        std::array{join(directory, "HEAD"), join(common, branch), join(common, kPackedRefs),
                   join(directory, "logs/HEAD"), join(common, "reftable/tables.list")},
        [this](const std::string& path) { return find_arrival(own_.arrivals, path) != nullptr; });
  }

  // A new directory waits too, unless something else arrives in it and no waiting file has its
  // name.
  void hold_work_tree(const PathSet& rewritten) {
    const auto has_file = [](const Arrival& arrival) {
      return arrival.before.staged.exists() && !arrival.before.staged.is_directory();
    };
    std::string_view last_delivered;
    for (Arrival& arrival : workspace_.arrivals | std::views::reverse) {
      const auto next = rewritten.lower_bound(arrival.path());
      const bool is_rewritten = next != rewritten.end() && is_within(*next, arrival.path());
      const bool is_needed = arrival.host.stamp.is_directory() && !has_file(arrival) &&
                             !last_delivered.empty() && is_within(last_delivered, arrival.path());
      if (is_rewritten && !is_needed && !arrival.is_owed() &&
          (!arrival.before.has(ManifestEntry::shared) || arrival.before.staged.is_directory()) &&
          (arrival.action == Arrival::Action::copy || arrival.action == Arrival::Action::remove))
        arrival.action = Arrival::Action::wait;
      if (arrival.action == Arrival::Action::copy) last_delivered = arrival.path();
    }
    const Arrival* blocked = nullptr;
    for (Arrival& arrival : workspace_.arrivals) {
      if (blocked != nullptr && is_within(arrival.path(), blocked->path())) {
        if (arrival.action == Arrival::Action::copy) arrival.action = Arrival::Action::wait;
      } else if (arrival.action == Arrival::Action::wait && has_file(arrival)) {
        blocked = &arrival;
      }
    }
  }

  const TreeArrivals& own_;
  const TreeArrivals& workspace_;
  const std::string& top_;
  GitLayout layout_{own_.tree};
};

}  // namespace

std::optional<std::string_view> repository_of_state(const StagedTree& tree, std::string_view path) {
  const std::optional<std::string_view> top =
      tree.is_git_directory() ? std::string_view() : git_directory_around(path);
  if (!top || *top == path) return std::nullopt;
  for (const std::string_view name : split(relative_to(path, *top), '/')) {
    if (name == "refs" || name == "logs") return top;
    if (name == "objects" || name == "hooks" || name == "info" || name == "lfs" ||
        name.starts_with("config") || name == "description")
      return std::nullopt;
  }
  return top;
}

PathSet find_moved_repositories(const TreeArrivals& each) {
  PathSet moved;
  for (const Arrival& arrival : each.arrivals) {
    const std::optional<std::string_view> top = repository_of_state(each.tree, arrival.path());
    if (top && !moved.contains(*top) && each.tree.manifest().at(*top).staged.is_directory())
      moved.emplace(*top);
  }
  return moved;
}

bool hold_git_changes(std::span<const TreeArrivals> trees) {
  bool is_held = false;
  for (const TreeArrivals& each : trees) {
    for (const std::string& top : find_moved_repositories(each))
      is_held |= RepositoryHold(each, trees.front(), top).decide();
  }
  return is_held;
}

}  // namespace cordon::workspace
