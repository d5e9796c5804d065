#include "state/git_marks.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/record.h"
#include "plan/host/git_directories.h"
#include "workspace/copy.h"
#include "workspace/git/index.h"
#include "workspace/tree_writer.h"

namespace cordon::state {
namespace {

struct Marks {
  std::string root;   // a staged tree, or the real workspace
  std::string index;  // relative to `root`
  bool is_real = false;
  workspace::PathSet entries;
  static auto fields(auto& self) {
    return std::tie(self.root, self.index, self.is_real, self.entries);
  }
};

struct StoredMarks {
  static constexpr uint8_t kVersion = 1;
  std::vector<Marks> indexes;
  static auto fields(auto& self) { return std::tie(self.indexes); }
};

workspace::StagedTree* tree_of(const Marks& marks, std::span<workspace::StagedTree> trees) {
  const auto tree = std::ranges::find(trees, marks.root, &workspace::StagedTree::host_path);
  return tree != trees.end() ? &*tree : nullptr;
}

std::optional<workspace::GitIndex> read_index(const Marks& marks,
                                              std::span<workspace::StagedTree> trees) {
  std::optional<std::string> bytes;
  if (marks.is_real) {
    const Fd root = try_open(kCurrentDirectory, marks.root, kOpenDirectory);
    if (root) bytes = workspace::TreeReader(root).read(marks.index, workspace::kMaxIndexBytes);
  } else if (const workspace::StagedTree* tree = tree_of(marks, trees)) {
    bytes = tree->read(marks.index, workspace::kMaxIndexBytes);
  }
  return workspace::GitIndex::parse(bytes.value_or(""));
}

// Returns nullopt if the index needs no change.
std::optional<std::string> with_marks(const Marks& marks, std::span<workspace::StagedTree> trees,
                                      bool set) {
  std::optional<workspace::GitIndex> index = read_index(marks, trees);
  if (!index) return std::nullopt;
  bool changed = false;
  for (workspace::GitIndex::Entry& entry : index->entries) {
    if (!marks.entries.contains(entry.path) || entry.skips_work_tree() == set) continue;
    entry.extended_flags ^= workspace::GitIndex::kSkipWorkTree;
    changed = true;
  }
  return changed ? std::optional(index->serialize()) : std::nullopt;
}

// Follows git's own protocol: write index.lock, then rename it over the index.
void edit_real_index(const Marks& marks, bool set) {
  if (!with_marks(marks, {}, set)) return;
  const Fd directory =
      open_beneath(open_without_links(marks.root, O_PATH), parent_of(marks.index), O_PATH);
  const Fd lock = try_open(directory, "index.lock", O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!lock) fail_errno("lock {}", join(marks.root, marks.index + ".lock"));
  try {
    const Stat original = stat_entry(directory, "index").value_or(Stat{});
    write_all(lock, with_marks(marks, {}, set).value(), "git's index");
    workspace::set_metadata(
        lock, {original.st_mode & ACCESSPERMS, original.st_mtim, owner_of(original)}, "index");
    check(renameat(directory.get(), "index.lock", directory.get(), "index"), "replace git's index");
  } catch (const std::exception&) {
    remove_file(directory, "index.lock");
    throw;
  }
}

void edit_index(const Marks& marks, std::span<workspace::StagedTree> trees, bool set) {
  if (marks.is_real) return edit_real_index(marks, set);
  if (const auto bytes = with_marks(marks, trees, set))
    workspace::TreeWriter(*tree_of(marks, trees)).rewrite(marks.index, *bytes);
}

bool is_writable(const plan::Plan& plan, const std::string& path) {
  const auto innermost =
      std::find_if(plan.mounts.rbegin(), plan.mounts.rend(), [&](const plan::Mount& mount) {
        return mount.kind != plan::Mount::Kind::pin && is_within(path, mount.target);
      });
  return innermost != plan.mounts.rend() && innermost->writable;
}

// Returns an empty Fd if the git directory is gone.
Fd lock_marks(const Marks& marks) {
  Fd directory =
      try_open(kCurrentDirectory, join(marks.root, parent_of(marks.index)), kOpenDirectory);
  if (directory && flock(directory.get(), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
    fail(
        "another run is hiding tracked files in {}, which share one index; wait for it, or use "
        "--mode staged",
        marks.root);
  }
  return directory;
}

std::optional<Marks> locate_index(const plan::Plan& plan, const std::string& work_tree) {
  const std::optional<std::string> git_directory = plan::find_git_directory(work_tree);
  if (!git_directory) return std::nullopt;
  const std::string index = join(*git_directory, "index");
  for (const plan::StagedTreePlan& tree : plan.trees) {
    if (is_within(index, tree.path))
      return Marks{tree.path, std::string(relative_to(index, tree.path))};
  }
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind != plan::Mount::Kind::host || !is_within(index, mount.target)) continue;
    return Marks{mount.target, std::string(relative_to(index, mount.target)), true};
  }
  return std::nullopt;
}

}  // namespace

GitMarks set_git_marks(const plan::Plan& plan, const SandboxDirectory& directory,
                       std::span<workspace::StagedTree> trees) {
  GitMarks result;
  std::vector<Marks> all;
  for (const plan::HiddenFromGit& hidden : plan.hidden_from_git) {
    std::optional<Marks> marks = locate_index(plan, hidden.work_tree);
    const std::optional<workspace::GitIndex> index =
        marks ? read_index(*marks, trees) : std::nullopt;
    if (!index) continue;
    if (index->is_split()) {
      fail(
          "cannot keep hidden files out of commits, because the index in {} is split; run `git "
          "update-index --no-split-index`",
          hidden.work_tree);
    }
    const workspace::PathSet paths(hidden.paths.begin(), hidden.paths.end());
    for (const workspace::GitIndex::Entry& entry : index->entries) {
      for (std::string_view path = entry.path; !path.empty(); path = parent_of(path)) {
        if (!paths.contains(path)) continue;
        result.tracked.insert(join(hidden.work_tree, path));
        if (!entry.skips_work_tree()) marks->entries.insert(entry.path);
      }
    }
    const bool is_tracked = std::ranges::any_of(hidden.paths, [&](const std::string& path) {
      return result.tracked.contains(join(hidden.work_tree, path));
    });
    if (!is_tracked || (marks->is_real && !is_writable(plan, join(marks->root, marks->index))))
      continue;
    if (marks->is_real) result.locks.push_back(lock_marks(*marks));
    if (!marks->entries.empty()) all.push_back(std::move(*marks));
  }
  if (!all.empty()) replace_file(directory.fd(), kMarksFile, encode_record(StoredMarks{all}));
  for (const Marks& marks : all) edit_index(marks, trees, true);
  return result;
}

void renew_git_marks(const SandboxDirectory& directory, std::span<workspace::StagedTree> trees) {
  const std::optional<std::string> bytes = try_read_file(directory.fd(), kMarksFile);
  if (!bytes) return;
  for (const Marks& marks :
       decode_record<StoredMarks>(*bytes, "the list of marked index entries").indexes) {
    if (!marks.is_real) edit_index(marks, trees, true);
  }
  std::ranges::for_each(trees, &workspace::StagedTree::save);
}

void clear_git_marks(const SandboxDirectory& directory, std::span<workspace::StagedTree> trees) {
  const std::optional<std::string> bytes = try_read_file(directory.fd(), kMarksFile);
  if (!bytes) return;
  for (const Marks& marks :
       decode_record<StoredMarks>(*bytes, "the list of marked index entries").indexes) {
    try {
      const Fd lock = marks.is_real ? lock_marks(marks) : Fd();
      edit_index(marks, trees, false);
    } catch (const Error& error) {
      throw Error(
          fmt::format("git still skips the hidden {} in {}, until `cordon ls` can clear that: {}",
                      *marks.entries.begin(), marks.root, error.what()),
          error.code());
    }
  }
  remove_file(directory.fd(), kMarksFile);
}

std::optional<std::string> rebased_git_marks(
    FdRef sandbox, const std::function<std::string(const std::string&)>& moved) {
  const std::optional<std::string> bytes = try_read_file(sandbox, kMarksFile);
  if (!bytes) return std::nullopt;
  auto stored = decode_record<StoredMarks>(*bytes, "the list of marked index entries");
  for (Marks& marks : stored.indexes) marks.root = moved(marks.root);
  return encode_record(stored);
}

}  // namespace cordon::state
