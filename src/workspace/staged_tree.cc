#include "workspace/staged_tree.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/record.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/git/index.h"
#include "workspace/git/merge.h"
#include "workspace/records.h"

namespace cordon::workspace {
namespace {

constexpr const char* kOldWorkdir = "work/spent";

bool is_readable(FdRef directory, const std::string& name, const Stat& status) {
  const int needed = S_ISDIR(status.st_mode) ? R_OK | X_OK : R_OK;
  return S_ISLNK(status.st_mode) || faccessat(directory.get(), name.c_str(), needed, 0) == 0;
}

// A copy is valid only once its baseline is saved, so an interrupted copy is redone.
void make_copy(FdRef storage, bool is_git_directory, const StagedTree::Settings& settings,
               std::vector<std::string>& left_out) {
  Baseline baseline;
  const auto choose = [&](FdRef directory, const std::string& path,
                          const Stat& status) -> std::optional<FileMetadata> {
    if (settings.hidden.contains(path)) return std::nullopt;
    const Stamp stamp = Stamp::of(status);
    const bool readable =
        path.empty() || is_readable(directory, std::string(base_name(path)), status);
    if (readable && !stamp.is_special()) {
      return FileMetadata{status.st_mode & (S_IFMT | kPreservedModeBits), status.st_mtim,
                          settings.owner};
    }
    if (!readable) left_out.push_back(path);
    baseline[path] = {.base = stamp, .omitted = true};
    return std::nullopt;
  };
  const auto done = [&](const std::string& path, const Stat& original, const Stat& copy) {
    if (!path.empty()) baseline[path] = {.base = Stamp::of(original), .pristine = Stamp::of(copy)};
  };
  copy_tree(open_without_links(settings.host_path, kOpenDirectory), ".", storage, "copy",
            {choose, done});
  // Git on either side rewrites the index without changing what is staged, so fingerprint it now.
  const Fd copy = open_own(storage, "copy", kOpenDirectory);
  TreeReader reader(copy);
  for (auto& [path, record] : baseline) {
    if (!record.pristine.is_file() || !is_index_path(path, is_git_directory)) continue;
    record.base_fingerprint = fingerprint_version(reader, path, true);
  }
  save_baseline(storage, baseline);
}

// Overlayfs takes the mode of its root from the upper directory, so that must match the host's.
void make_upper(FdRef storage, const StagedTree::Settings& settings) {
  const mode_t mode = stat_entry(kCurrentDirectory, settings.host_path).value_or(Stat{}).st_mode;
  const std::optional<Stat> present = stat_entry(storage, "upper");
  if (present && present->st_mode == mode && owner_of(*present) == settings.owner) return;
  make_directory(storage, "work", S_IRWXU);
  make_directory(storage, "upper", S_IRWXU);
  const Fd upper = open_own(storage, "upper", kOpenDirectory);
  chown_tree(upper, settings.owner);
  set_mode(upper, mode, "the upper layer");
}

// A volatile overlay leaves a marker in its workdir that makes the next mount fail. Removing
// directories can block on the disk, so the old one is only renamed here and `tidy` removes it.
void rename_old_workdir(FdRef storage) {
  const auto move = [&] {
    return renameat(storage.get(), "work/work", storage.get(), kOldWorkdir);
  };
  if (move() == 0 || errno == ENOENT) return;
  remove_tree(storage, kOldWorkdir);
  if (move() < 0) remove_tree(storage, "work/work");
}

void save_hidden(FdRef storage, const PathSet& hidden) {
  if (hidden.empty()) return remove_file(storage, "hidden");
  replace_file(storage, "hidden", encode_hidden(hidden));
}

// Runs `action` on a directory of the staged tree, temporarily adding u+rwx if the workload removed
// it.
template <typename Action>
void with_directory(FdRef root, std::string_view path, const Action& action) {
  const Fd directory = open_own(root, path, kOpenDirectory);
  if (!directory) return;
  const mode_t mode = stat_of(directory).st_mode;
  const bool locked = (mode & S_IRWXU) != S_IRWXU;
  if (locked) set_mode(directory, mode | S_IRWXU, path);
  action(directory);
  if (locked) set_mode(directory, mode, path);
}

}  // namespace

void chown_tree(FdRef tree, Owner owner) {
  if (owner_of(stat_of(tree)) == owner) return;
  walk_tree(tree, [&](FdRef directory, const std::string& name, const std::string&, const Stat&) {
    set_owner(directory, name, owner);
    return true;
  });
  set_owner(tree, "", owner);
}

std::optional<StagedTree> StagedTree::open(const std::string& storage) {
  StagedTree tree;
  tree.storage_path_ = storage;
  tree.storage_ = try_open(kCurrentDirectory, storage, kOpenDirectory);
  if (!tree.storage_ && errno == ENOENT) return std::nullopt;
  if (!tree.storage_) fail_errno("open {}", storage);
  tree.staged_ = open_own(tree.storage_, "upper", kOpenDirectory);
  if (!tree.staged_ && stat_entry(tree.storage_, "baseline")) {
    tree.staged_ = open_own(tree.storage_, "copy", kOpenDirectory);
    tree.is_copy_ = true;
  }
  const std::optional<std::string> source = try_read_link(tree.storage_, "source");
  if (!tree.staged_ || !source) return std::nullopt;
  tree.host_path_ = *source;
  if (stat_entry(tree.storage_, "hidden")) {
    tree.hidden_ = decode_hidden(read_file(tree.storage_, "hidden"));
  }
  return tree;
}

StagedTree StagedTree::prepare(const std::string& storage, const Settings& settings, bool keep,
                               std::vector<std::string>& left_out) {
  std::optional<StagedTree> tree = open(storage);
  // Reusing an empty overlay is equivalent to creating one, and much faster.
  const bool reusable = tree && tree->host_path_ == settings.host_path &&
                        (keep || (!settings.is_copy && tree->is_untouched()));
  if (reusable) {
    if (keep) tree->hide_more(settings.hidden);
    if (!keep && tree->hidden_ != settings.hidden) {
      save_hidden(tree->storage_, tree->hidden_ = settings.hidden);
    }
    if (tree->is_copy_) {
      chown_tree(tree->staged_, settings.owner);
    } else {
      make_upper(tree->storage_, settings);
      rename_old_workdir(tree->storage_);
    }
    return std::move(*tree);
  }
  remove_tree(kCurrentDirectory, storage);
  try {
    make_directories(storage, S_IRWXU);
    const Fd directory = open_file(kCurrentDirectory, storage, kOpenDirectory);
    check(symlinkat(settings.host_path.c_str(), directory.get(), "source"), "write to {}", storage);
    save_hidden(directory, settings.hidden);
    settings.is_copy ? make_copy(directory, base_name(storage) == "git", settings, left_out)
                     : make_upper(directory, settings);
  } catch (const Error& error) {
    remove_tree(kCurrentDirectory, storage);
    throw Error(fmt::format("cannot stage {} in {}: {}", settings.host_path, storage, error.what()),
                error.code());
  }
  return open(storage).value();
}

// Paths that were hidden stay hidden, because the staged changes were made without seeing them.
void StagedTree::hide_more(const PathSet& hidden) {
  PathSet added;
  std::ranges::set_difference(hidden, hidden_, std::inserter(added, added.end()), PathOrder());
  if (added.empty()) return;
  for (const Change& change : compare_with_host(nullptr).changes) {
    if (!is_within_any(change.path, added)) continue;
    fail(
        "cannot hide {}, because the sandbox holds a change to it; apply or discard that first, or "
        "pass --new",
        change.path);
  }
  hidden_.insert(added.begin(), added.end());
  for (const std::string& path : added) {
    with_directory(staged_, parent_of(path),
                   [&](FdRef directory) { remove_tree(directory, std::string(base_name(path))); });
  }
  save_hidden(storage_, hidden_);
}

void StagedTree::tidy() const { remove_tree(storage_, kOldWorkdir); }

FdRef StagedTree::host() const {
  if (!host_) host_ = open_without_links(host_path_, kOpenDirectory);
  return host_;
}

bool StagedTree::is_untouched() const { return !is_copy_ && list_directory(staged_, 1).empty(); }

Survey StagedTree::compare_with_host(const RunStart* run) const {
  if (is_untouched()) return {};
  Survey found = survey({host_path_, host(), staged_, is_copy_, is_git_directory(), hidden_, run},
                        load_baseline(storage_));
  merge_git(*this, run, found);
  return found;
}

void StagedTree::settle(const Survey& survey) {
  if (is_untouched()) return clear();
  save_ref_baseline(storage_, survey.ref_baseline);
  Baseline baseline = survey.baseline;
  for (const std::string& path : survey.redundant | std::views::reverse) {
    const std::string name(base_name(path));
    with_directory(staged_, parent_of(path), [&](FdRef directory) {
      // rmdir fails, as intended, on a directory that still contains a change.
      if (unlinkat(directory.get(), name.c_str(), 0) == 0 || errno == ENOENT ||
          unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR) == 0) {
        baseline.erase(path);
      }
    });
  }
  save_baseline(storage_, baseline);
}

void StagedTree::reset_corrupt_baselines() {
  try {
    load_baseline(storage_);
    load_ref_baseline(storage_);
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    save_baseline(storage_, {});
    save_ref_baseline(storage_, {});
  }
}

DiskSpace StagedTree::space_to_revert(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  constexpr uint64_t kBlock = 4096;
  TreeReader real(host());
  TreeReader own(staged_);
  const PathSet reverted(paths.begin(), paths.end());
  PathSet reopened;  // deleted directories that come back, with a whiteout for each other entry
  DiskSpace taken;
  DiskSpace freed;
  for (const std::string& path : paths) {
    if (const auto staged_status = own.stat(path);
        staged_status && staged_status->st_nlink == 1 && !S_ISDIR(staged_status->st_mode))
      freed = {freed.bytes + staged_status->st_blocks * 512, freed.inodes + 1};
    const std::optional<Stat> original = real.stat(path);
    if (!original) continue;
    bool is_copied = is_copy_;
    for (std::string above(parent_of(path)); !is_copied && !above.empty();
         above.resize(parent_of(above).size())) {
      if (own.stamp(above).is_directory()) {
        is_copied = is_opaque_directory(staged_, above);
      } else if (!reverted.contains(above) && reopened.insert(above).second) {
        taken = {taken.bytes + kBlock, taken.inodes + 1 + real.list(above).size()};
      }
    }
    const uint64_t size = std::min<uint64_t>(original->st_size, original->st_blocks * 512);
    if (is_copied) taken = {taken.bytes + (size + kBlock - 1) / kBlock * kBlock, taken.inodes + 1};
  }
  return {taken.bytes - std::min(taken.bytes, freed.bytes),
          taken.inodes - std::min(taken.inodes, freed.inodes)};
}

// Removals come first, to free space for the host's versions. A host version is copied in only
// where the overlay's lower layer would not show through.
void StagedTree::revert(const std::vector<std::string>& paths) {
  if (paths.empty()) return;
  TreeReader real(host());
  const Owner owner = owner_of(stat_of(staged_));
  for (const std::string& path : paths | std::views::reverse) {
    const std::string name(base_name(path));
    const bool keeps_directory = real.stamp(path).is_directory();
    with_directory(staged_, parent_of(path), [&](FdRef directory) {
      if (unlinkat(directory.get(), name.c_str(), 0) < 0 && !keeps_directory)
        unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR);
    });
  }
  for (const std::string& path : paths) {
    const std::optional<Stat> original = real.stat(path);
    if (!original || Stamp::of(original).is_special() || shows_host_at(path)) continue;
    const std::string name(base_name(path));
    const FileMetadata metadata{original->st_mode & (S_IFMT | kPreservedModeBits),
                                original->st_mtim, owner};
    if (S_ISDIR(original->st_mode)) {
      set_mode(copy_up_directory(path), metadata.mode, path);
      continue;
    }
    with_directory(copy_up_directory(parent_of(path)), "", [&](FdRef directory) {
      remove_file(directory, name);
      if (!shows_host_at(path))
        copy_leaf(real.directory(parent_of(path)), name, *original, directory, name, metadata);
    });
  }
}

void StagedTree::clone_into(FdRef directory, const std::string& name) const {
  make_directory(directory, name, S_IRWXU);
  const Fd target = open_file(directory, name, kOpenDirectory);
  Baseline baseline = load_baseline(storage_);
  const auto restamp = [&](const std::string& path, const Stat& original, const Stat& copy) {
    const auto record = baseline.find(path);
    if (record == baseline.end() || record->second.pristine != Stamp::of(original)) return;
    record->second.pristine = Stamp::of(copy);
  };
  const std::string layer = is_copy_ ? "copy" : "upper";
  copy_tree(storage_, layer, target, layer, {.done = restamp});
  if (!is_copy_) make_directory(target, "work", S_IRWXU);
  save_baseline(target, baseline);
  for (const char* file : {"refs", "hidden", kOwnersFile, "source"})
    copy_tree(storage_, file, target, file);
}

void StagedTree::clear() {
  remove_file(storage_, "refs");
  if (is_untouched()) return remove_file(storage_, "baseline");
  // Removing "source" first invalidates the tree, even if the rest is interrupted.
  remove_file(storage_, "source");
  remove_tree(kCurrentDirectory, storage_path_);
}

bool StagedTree::shows_host_at(std::string_view path) const {
  if (is_copy_ || is_within_any(path, hidden_)) return false;
  TreeReader upper(staged_);
  if (upper.stat(path)) return false;
  for (std::string_view above = parent_of(path); !above.empty(); above = parent_of(above)) {
    const Stamp stamp = upper.stamp(above);
    if (stamp.exists() &&
        (!stamp.is_directory() || is_opaque_directory(staged_, std::string(above)))) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> StagedTree::read(const std::string& path, size_t limit) const {
  return TreeReader(shows_host_at(path) ? host() : staged()).read(path, limit);
}

Fd StagedTree::copy_up_directory(std::string_view path) {
  if (Fd present = open_own(staged_, path, kOpenDirectory)) return present;
  const Fd above = copy_up_directory(parent_of(path));
  const Stat original = stat_of(open_beneath(host(), path, O_PATH | O_DIRECTORY));
  const std::string name(base_name(path));
  const std::optional<Stat> in_the_way = stat_own(above, name);
  if (in_the_way && !S_ISCHR(in_the_way->st_mode))
    fail("the sandbox has a file in the place of the directory {}", path);
  with_directory(above, "", [&](FdRef parent) {
    remove_file(parent, name);
    make_directory(parent, name, S_IRWXU);
  });
  Fd directory = open_own(above, name, kOpenDirectory);
  // If the sandbox had deleted the directory, add whiteouts so that the host's entries stay
  // deleted.
  for (const DirectoryEntry& entry :
       in_the_way ? TreeReader(host()).list(path) : std::vector<DirectoryEntry>()) {
    check(mknodat(directory.get(), entry.name.c_str(), S_IFCHR, 0), "restore {}", path);
  }
  set_metadata(directory, {original.st_mode, original.st_mtim, owner_of(stat_of(staged_))}, path);
  return directory;
}

void StagedTree::write(const std::string& path, std::string_view content) {
  const std::optional<Stat> original =
      TreeReader(shows_host_at(path) ? host() : staged()).stat(path);
  if (!original) fail("{} is not in the sandbox", path);
  const Fd directory = copy_up_directory(parent_of(path));
  const std::string name(base_name(path));
  replace_file(directory, name, content);
  set_metadata(open_beneath(directory, name, O_PATH),
               {original->st_mode, original->st_mtim, owner_of(stat_of(staged_))}, path);
}

}  // namespace cordon::workspace
