#include "plan/host/hidden.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "plan/host/caller.h"
#include "sys/resolve.h"
#include "sys/tree.h"

namespace cordon::plan {
namespace {

class Search {
 public:
  explicit Search(const HidePlaces& places) : places_(places) {}

  // The host may replace a symlink with a file, as `sed -i` does, so the symlink is hidden too.
  bool add(const std::string& path) {
    const std::optional<Stat> own = try_stat(kCurrentDirectory, path);
    if (!own) return false;
    const ResolvedPath resolved = resolve_path(path);
    std::ranges::copy(resolved.links, std::back_inserter(found.links));
    if (S_ISLNK(own->st_mode)) {
      const std::string directory = resolve_path(std::string(parent_of(path))).path;
      if (!is_within(directory, "/proc")) note(join(directory, base_name(path)), own->st_mode);
    }
    // A symlink in the project must not hide a directory such as /usr.
    const bool leaves_shown_paths = resolved.is_directory() && !resolved.links.empty() &&
                                    is_within(resolved.links.front().path, places_.workspace) &&
                                    !is_within_any(resolved.path, places_.shown) &&
                                    base_name(path) == base_name(resolved.links.front().path);
    if (!resolved.exists() || leaves_shown_paths) return S_ISLNK(own->st_mode);
    const Stat& status = resolved.status;
    // Skip empty files, as package stores hard-link all of them to one inode.
    if (note(resolved.path, status.st_mode) && S_ISREG(status.st_mode) && status.st_size > 0)
      --names_missing_.try_emplace({status.st_dev, status.st_ino}, status.st_nlink).first->second;
    return true;
  }

  // Walks the shown paths only if a hidden file has a hard link that no pattern has matched.
  void add_hard_links() {
    std::erase_if(names_missing_, [](const auto& entry) { return entry.second == 0; });
    for (const std::string& top : places_.shown) {
      if (!is_within_any(parent_of(top), places_.shown)) find_hard_links(top, 0);
    }
  }

  // Matches `pattern` beneath `directory`, one component at a time.
  bool expand(const std::string& directory, std::string_view pattern, int depth = 0) {
    if (pattern.empty()) return add(directory);
    check_depth(depth, directory);
    const std::string name(pattern.substr(0, pattern.find('/')));
    const std::string_view rest = relative_to(pattern, name);
    // A name such as "[id].key" may be meant literally.
    bool matched = expand(join(directory, name == "**" ? "" : name), rest, depth);
    if (!has_wildcards(name)) return matched;
    const Fd listing = open_listing(directory);
    if (!listing) return matched;
    for (const DirectoryEntry& entry : list_directory(listing)) {
      const std::string path = join(directory, entry.name);
      if (name == "**") {
        if (S_ISDIR(entry.type) && entry.name != ".git")
          matched |= expand(path, pattern, depth + 1);
      } else if (entry.name != name && fnmatch(name.c_str(), entry.name.c_str(), 0) == 0) {
        matched |= expand(path, rest, depth + 1);
      }
    }
    return matched;
  }

  // One walk serves all the patterns that are bare names. Returns those that matched.
  std::set<std::string> match_names(const std::set<std::string>& names) {
    names_ = &names;
    for (const std::string& name : names) {
      if (has_wildcards(name)) wild_names_.push_back(name);
    }
    walk(places_.workspace, 0);
    return std::move(matched_names_);
  }

  HiddenPaths found;

 private:
  // Returns whether the path is new.
  bool note(const std::string& path, mode_t mode) {
    const HiddenPath hidden{S_ISDIR(mode), work_tree_around(parent_of(path)), S_ISLNK(mode)};
    return found.paths.try_emplace(path, hidden).second;
  }

  void find_hard_links(const std::string& path, int depth) {
    if (names_missing_.empty() || found.paths.contains(path)) return;
    check_depth(depth, path);
    const Stat status = try_stat(kCurrentDirectory, path).value_or(Stat{});
    if (const auto file = names_missing_.find({status.st_dev, status.st_ino});
        file != names_missing_.end()) {
      note(path, status.st_mode);
      if (--file->second == 0) names_missing_.erase(file);
    } else if (const Fd listing = S_ISDIR(status.st_mode) ? open_listing(path) : Fd()) {
      for (const DirectoryEntry& entry : list_directory(listing))
        find_hard_links(join(path, entry.name), depth + 1);
    }
  }

  // The workload could chmod an unreadable directory of the workspace, so one that cannot be
  // searched for matches is hidden whole.
  Fd open_listing(const std::string& directory) {
    Fd listing = try_open(kCurrentDirectory, join(directory, "."), kOpenDirectory);
    if (listing || errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return listing;
    if (errno != EACCES) fail_errno("search {} for files to hide", directory);
    if (is_within(directory, places_.workspace)) add(directory);
    return listing;
  }

  bool is_named(const std::string& name) {
    bool named = names_->contains(name);
    if (named) matched_names_.insert(name);
    for (const std::string& pattern : wild_names_) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      matched_names_.insert(pattern);
      named = true;
    }
    return named;
  }

  void walk(const std::string& directory, int depth) {
    check_depth(depth, relative_to(directory, places_.workspace));
    const Fd listing = open_listing(directory);
    if (!listing) return;
    for (const DirectoryEntry& entry : list_directory(listing)) {
      if (is_named(entry.name)) {
        add(join(directory, entry.name));
      } else if (S_ISDIR(entry.type) && entry.name != ".git") {
        walk(join(directory, entry.name), depth + 1);
      }
    }
  }

  std::string work_tree_around(std::string_view directory) {
    if (!is_within_any(directory, places_.shown) || directory == "/") return {};
    if (const auto known = work_trees_.find(directory); known != work_trees_.end())
      return known->second;
    std::string tree = try_stat(kCurrentDirectory, join(directory, ".git"))
                           ? std::string(directory)
                           : work_tree_around(parent_of(directory));
    return work_trees_[std::string(directory)] = std::move(tree);
  }

  const HidePlaces& places_;
  const std::set<std::string>* names_ = nullptr;
  std::vector<std::string> wild_names_;
  std::set<std::string> matched_names_;
  std::map<std::string, std::string, PathOrder> work_trees_;
  std::map<std::pair<dev_t, ino_t>, nlink_t> names_missing_;  // hard links not found yet
};

std::string_view without_trailing_slashes(std::string_view pattern) {
  while (pattern.size() > 1 && pattern.ends_with('/')) pattern.remove_suffix(1);
  return pattern;
}

}  // namespace

HiddenPaths find_hidden(const std::vector<std::string>& patterns,
                        const std::vector<std::string>& remembered, const HidePlaces& places) {
  Search search(places);
  for (const std::string& path : remembered) search.add(path);
  std::set<std::string> names;
  for (const std::string& written : patterns) {
    const std::string_view pattern = without_trailing_slashes(written);
    bool matched = false;
    if (pattern.starts_with('/') || pattern == "~" || pattern.starts_with("~/")) {
      const std::string start = pattern.starts_with('/') ? "/" : places.home;
      matched = search.expand(start, relative_to(pattern, pattern.substr(0, 1)));
    } else if (pattern.find('/') == std::string_view::npos && pattern != "." && pattern != "..") {
      names.emplace(pattern);
      continue;
    } else {
      matched = search.expand(places.current_directory, pattern);
      if (places.workspace != places.current_directory && !pattern.starts_with("..")) {
        matched |= search.expand(places.workspace, pattern);
      }
    }
    if (!matched) search.found.unmatched_patterns.push_back(written);
  }
  if (!names.empty()) {
    const std::set<std::string> matched = search.match_names(names);
    for (const std::string& name : names) {
      if (!matched.contains(name)) search.found.unmatched_patterns.push_back(name);
    }
  }
  search.add_hard_links();
  return std::move(search.found);
}

}  // namespace cordon::plan
