#include "state/checkpoints.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "state/git_marks.h"
#include "state/home_entries.h"
#include "state/imports.h"
#include "state/kept_options.h"
#include "state/logins.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/image_layer.h"
#include "workspace/restore.h"

namespace cordon::state {
namespace {

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kContents = "contents";
constexpr const char* kHomeListing = "home-listing";
constexpr const char* kDraft = "draft";
constexpr const char* kSavedStatus = "saved-status";
// During a rollback, this is the checkpoint that becomes kBeforeRollback. While it has kTargetLink,
// the files are still being restored.
constexpr const char* kReplaced = "replaced";
constexpr const char* kTargetLink = "target";
// In format 1, a rollback swapped whole directories with those of this copy.
constexpr const char* kFormat1Restoring = "restoring";

std::string checkpoint_path(const SandboxDirectory& directory, std::string_view label) {
  return join(join(directory.path(), kCheckpoints), label);
}

void move_within(FdRef directory, const std::string& from, const std::string& to) {
  if (renameat(directory.get(), from.c_str(), directory.get(), to.c_str()) < 0 && errno != ENOENT)
    fail_errno("write {}", to);
}

std::vector<std::string> image_layers_in(const std::string& holder) {
  std::vector<std::string> names;
  const Fd all = try_open(kCurrentDirectory, join(holder, "trees"), kOpenDirectory);
  for (DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    if (std::ranges::count(kTreeNames, entry.name) == 0) names.push_back(std::move(entry.name));
  }
  return names;
}

void copy_image_layers(const std::string& from, const std::string& to, const std::string& earlier) {
  make_directories(join(to, "trees"), S_IRWXU);
  const auto open_trees = [](const std::string& holder) {
    return holder.empty() ? Fd()
                          : try_open(kCurrentDirectory, join(holder, "trees"), kOpenDirectory);
  };
  for (const std::string& name : image_layers_in(from))
    workspace::clone_image_layer(open_trees(from), name, open_trees(to), open_trees(earlier));
}

workspace::StagedTree open_home(const std::string& holder) {
  const Fd parent = open_file(kCurrentDirectory, holder, kOpenDirectory);
  make_directory(parent, "home", S_IRWXU);
  return workspace::StagedTree::of_directory(join(holder, kHomeListing),
                                             open_own(parent, "home", kOpenDirectory));
}

// Writes a checkpoint of the trees and the home in `holder`.
class CheckpointWriter {
 public:
  CheckpointWriter(const SandboxDirectory& directory, std::string holder,
                   std::span<const workspace::StagedTree> trees, int64_t run_started)
      : directory_(directory),
        holder_(std::move(holder)),
        trees_(trees),
        run_started_(run_started) {}

  // The checkpoint gets its name only once it is complete and on the disk.
  void write(const Status& status, const std::string& name, const LiveCheckpoint* live,
             bool resumes) {
    const FdRef own = directory_.fd();
    remove_tree(own, kDraft);
    try {
      make_directory(own, kDraft, S_IRWXU);
      if (live != nullptr) {
        store(true);
        live->pause();
      }
      store(false);
      const std::vector<std::string> labels = checkpoint_labels(directory_);
      copy_image_layers(holder_, draft_,
                        labels.empty() ? "" : checkpoint_path(directory_, labels.back()));
      reclaim_copied_files(own, open_file(own, kDraft, kOpenDirectory));
      if (live != nullptr && resumes) live->resume();
      describe(status);
      if (renameat2(own.get(), kDraft, own.get(), name.c_str(), RENAME_EXCHANGE) < 0) {
        remove_tree(own, name);
        move_within(own, kDraft, name);
      }
      check(fsync(open_beneath(own, parent_of(name), kOpenDirectory).get()),
            "flush the checkpoint");
    } catch (const Error& error) {
      remove_tree(own, kDraft);
      fail("cannot copy the files of {}: {}", directory_.name().text(), error.what());
    }
    remove_tree(own, kDraft);
  }

 private:
  void store(bool is_early) {
    for (const workspace::StagedTree& tree : trees_) {
      tree.look({run_started_});
      workspace::store_files(tree, store_, is_early);
    }
    home_.look({});
    workspace::store_files(home_, store_, is_early);
  }

  void describe(const Status& status) {
    store_.commit();
    for (const workspace::StagedTree& tree : trees_)
      workspace::SavedTree::save(
          tree, fmt::format("{}/trees/{}", draft_, base_name(tree.storage_path())));
    workspace::SavedTree::save(home_, join(draft_, kHomeListing));
    const Fd draft = open_file(kCurrentDirectory, draft_, kOpenDirectory);
    const Fd holder = open_file(kCurrentDirectory, holder_, kOpenDirectory);
    if (!trees_.empty()) workspace::copy_tree(holder, kMarksFile, draft, kMarksFile);
    workspace::copy_tree(holder, kHomeEntriesFile, draft, kHomeEntriesFile);
    // The labels are ordered by this file's time.
    workspace::copy_tree(holder_ == directory_.path() ? FdRef(draft) : FdRef(holder), kSavedStatus,
                         draft, kSavedStatus);
    if (!stat_entry(draft, kSavedStatus))
      create_file(draft, kSavedStatus, encode_status(status), 0600);
    if (!image_layers_in(draft_).empty())
      return static_cast<void>(check(syncfs(draft.get()), "flush the checkpoint"));
    std::vector<std::string> paths = {""};
    walk_tree(draft, [&](FdRef, const std::string&, const std::string& path, const Stat& each) {
      if (!S_ISLNK(each.st_mode)) paths.push_back(path);
      return true;
    });
    workspace::flush_files(draft, paths);
  }

  const SandboxDirectory& directory_;
  std::string holder_;
  std::span<const workspace::StagedTree> trees_;
  int64_t run_started_;
  std::string draft_ = join(directory_.path(), kDraft);
  workspace::ContentStore store_{join(directory_.path(), kContents)};
  workspace::StagedTree home_ = open_home(holder_);
};

// Rolling back to a checkpoint that records no image leaves the sandbox on its current image.
Status saved_status(const SandboxDirectory& directory, const std::string& copy) {
  Status status = decode_status(read_file(kCurrentDirectory, join(copy, kSavedStatus)));
  if (!status.image) status.image = directory.status().image;
  return status;
}

// A format 1 checkpoint is a whole copy of the sandbox's files.
void upgrade_checkpoint(const SandboxDirectory& directory, const std::string& label) {
  const std::string path = checkpoint_path(directory, label);
  if (!stat_entry(kCurrentDirectory, join(path, "home"))) return;
  std::vector<workspace::StagedTree> trees;
  for (const char* name : kTreeNames) {
    if (auto tree = workspace::StagedTree::open(fmt::format("{}/trees/{}", path, name),
                                                directory.layers_path()))
      trees.push_back(std::move(*tree));
  }
  for (workspace::StagedTree& tree : trees) tree.upgrade();
  const Status status = saved_status(directory, path);
  CheckpointWriter(directory, path, trees, status.run_started)
      .write(status, join(kCheckpoints, label), nullptr, false);
}

// Each step is idempotent. The current files move to the kBeforeRollback checkpoint as the restored
// files replace them.
void finish_format1_rollback(SandboxDirectory& directory) {
  const FdRef own = directory.fd();
  const std::string spare = join(kCheckpoints, kBeforeRollback);
  if (stat_entry(own, kSavedStatus)) {
    remove_tree(own, spare);
    make_directory(own, spare, S_IRWXU);
    move_within(own, kSavedStatus, join(spare, kSavedStatus));
  }
  for (const char* part : {"trees", "home"}) {
    const std::string restored = join(kFormat1Restoring, part);
    if (!stat_entry(own, restored)) continue;
    // Renaming a directory needs write permission on it, and the workload can chmod its home.
    for (const std::string& path : {std::string(part), restored})
      chmod(join(directory.path(), path).c_str(), S_IRWXU);
    move_within(own, part, join(spare, part));
    move_within(own, restored, part);
  }
  if (stat_entry(own, join(kFormat1Restoring, kSavedStatus)))
    adopt_status(directory, saved_status(directory, join(directory.path(), kFormat1Restoring)),
                 directory.status().lifetime);
  remove_tree(own, kFormat1Restoring);
}

void sweep_contents(const SandboxDirectory& directory) {
  workspace::ContentStore store(join(directory.path(), kContents));
  workspace::StampSet needed;
  for (const std::string& label : checkpoint_labels(directory)) {
    if (stat_entry(kCurrentDirectory, join(checkpoint_path(directory, label), "home"))) continue;
    for (const std::string& part :
         {join("trees", kTreeNames[0]), join("trees", kTreeNames[1]), std::string(kHomeListing)}) {
      const Fd storage = try_open(kCurrentDirectory, join(checkpoint_path(directory, label), part),
                                  kOpenDirectory);
      if (!storage) continue;
      workspace::Manifest manifest = workspace::Manifest::load(storage);
      for (const workspace::Manifest::Row& row : manifest.rows()) needed.insert(row.entry.staged);
    }
  }
  store.sweep(needed);
  workspace::sweep_frozen_layers(directory.layers_path());
}

void keep_replaced(const SandboxDirectory& directory) {
  const std::string spare = join(kCheckpoints, kBeforeRollback);
  remove_file(directory.fd(), join(spare, kSavedStatus));
  remove_tree(directory.fd(), spare);
  move_within(directory.fd(), kReplaced, spare);
  sweep_contents(directory);
}

workspace::Restored restore_home(const SandboxDirectory& directory, const std::string& source,
                                 const workspace::ContentStore& store,
                                 std::optional<workspace::LiveAccess> access) {
  const Fd login_lock = distrust_login_files(directory.fd());
  remove_file(directory.fd(), kImportsFile);  // the checkpoint may have older versions
  remove_file(directory.fd(), kHomeEntriesFile);
  workspace::copy_tree(open_file(kCurrentDirectory, source, kOpenDirectory), kHomeEntriesFile,
                       directory.fd(), kHomeEntriesFile);
  const workspace::StagedTree home = open_home(directory.path());
  home.set_live(std::move(access));
  home.look({});
  return workspace::restore_tree(
      home, workspace::SavedTree::open(join(source, kHomeListing), "", store).value());
}

void restore_stopped(SandboxDirectory& directory, const std::string& source) {
  const workspace::ContentStore store(join(directory.path(), kContents));
  for (const char* name : kTreeNames) {
    const std::string storage = fmt::format("{}/trees/{}", directory.path(), name);
    const auto saved = workspace::SavedTree::open(fmt::format("{}/trees/{}", source, name),
                                                  directory.layers_path(), store);
    std::optional<workspace::StagedTree> tree =
        workspace::StagedTree::open(storage, directory.layers_path());
    if (tree && (!saved || tree->files_name() != plan::kTreeFiles ||
                 tree->host_path() != saved->host_path() ||
                 tree->manifest().header.layers.shared.contains("")))
      std::exchange(tree, std::nullopt)->destroy();
    if (!saved) continue;
    if (!tree)
      (tree = workspace::StagedTree::create(storage, directory.layers_path(), saved->host_path()))
          ->save();
    tree->look({});
    workspace::restore_tree(*tree, *saved);
  }
  restore_home(directory, source, store, std::nullopt);
  for (const std::string& name : image_layers_in(directory.path()))
    remove_tree(directory.fd(), join("trees", name));
  copy_image_layers(source, directory.path(), "");
  remove_file(directory.fd(), kMarksFile);
  workspace::copy_tree(open_file(kCurrentDirectory, source, kOpenDirectory), kMarksFile,
                       directory.fd(), kMarksFile);
  // The changes are counted again, as after a run.
  Status status = saved_status(directory, source);
  status.run_started = wall_clock_now();
  adopt_status(directory, status, directory.status().lifetime);
}

// The sandbox must not get files that this run hides, nor lose git's objects.
void check_fits_run(const workspace::StagedTree& tree,
                    const std::optional<workspace::SavedTree>& saved, const std::string& label) {
  const workspace::ManifestHeader& now = tree.manifest().header;
  const workspace::ManifestHeader then =
      saved ? saved->manifest().header : workspace::ManifestHeader();
  const auto was_hidden = [&](const std::string& path) {
    return !saved->manifest().at(path).staged.exists();
  };
  if (!saved || then.alternate != now.alternate ||
      then.screening.shown_patterns != now.screening.shown_patterns ||
      !std::ranges::all_of(now.screening.hidden, was_hidden))
    fail(
        "the checkpoint {} is from a start with other options; stop the sandbox to roll back to it",
        label);
}

RolledBack restore_running(const SandboxDirectory& directory, Staging& staging,
                           const std::string& label, const LiveCheckpoint& live) {
  const std::string source = checkpoint_path(directory, label);
  const workspace::ContentStore store(join(directory.path(), kContents));
  RolledBack result{.keeps_image = !image_layers_in(directory.path()).empty()};
  for (const workspace::StagedTree& tree : staging.trees()) {
    const workspace::Restored restored = workspace::restore_tree(
        tree, workspace::SavedTree::open(
                  fmt::format("{}/trees/{}", source, base_name(tree.storage_path())),
                  directory.layers_path(), store)
                  .value());
    for (const std::string& path : restored.written)
      result.written.push_back(join(tree.host_path(), path));
    for (const std::string& path : restored.in_use) result.in_use.push_back(tree.shown_path(path));
  }
  if (live.home) {
    for (const std::string& path : restore_home(directory, source, store, live.home).in_use)
      result.in_use.push_back(join("~", path));
  }
  return result;
}

}  // namespace

std::vector<std::string> RolledBack::remarks() const {
  std::vector<std::string> all;
  const auto add = [&](const std::vector<std::string>& paths, std::string_view reason) {
    if (!paths.empty())
      all.push_back(fmt::format("left as it is, as {}: {}", reason, first_few(paths, 5)));
  };
  add(in_use, "the sandbox has it open");
  add(unsaved, "the turn's checkpoint lacks it");
  add(ignored, "turns leave ignored directories out");
  if (!reverted.empty())
    all.push_back("already applied, so the earlier version is staged: " + first_few(reverted, 5));
  if (!applied.empty()) {
    all.push_back(fmt::format(
        "already applied, and left as in your files, as you have changed it too or the earlier "
        "version was not kept: {}; `cordon undo` takes an apply back",
        first_few(applied, 5)));
  }
  if (keeps_git)
    all.emplace_back("git's applied commits and index stay; `cordon undo` takes an apply back");
  if (!kept_as.empty()) all.push_back(fmt::format("a rollback to {} takes this one back", kept_as));
  if (keeps_image)
    all.emplace_back(
        "the changes to the image, toolchains and caches stay, as the sandbox is running");
  return all;
}

std::vector<std::string> checkpoint_labels(const SandboxDirectory& directory) {
  std::vector<std::pair<int64_t, std::string>> dated;
  const Fd all = try_open(directory.fd(), kCheckpoints, kOpenDirectory);
  for (DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    const std::optional<Stat> status = try_stat(all, join(entry.name, kSavedStatus));
    if (status) dated.emplace_back(nanoseconds(status->st_mtim), std::move(entry.name));
  }
  std::ranges::sort(dated);
  std::vector<std::string> labels;
  labels.reserve(dated.size());
  for (auto& [time, label] : dated) labels.push_back(std::move(label));
  return labels;
}

void check_has_checkpoint(const SandboxDirectory& directory, const std::string& label) {
  const std::vector<std::string> labels = checkpoint_labels(directory);
  if (std::ranges::count(labels, label) > 0) return;
  fail("{} has no checkpoint {}; it has {}", directory.name().text(), label,
       labels.empty() ? "none" : join_strings(labels, ", "));
}

void save_checkpoint(const SandboxDirectory& directory, Staging& staging, const std::string& label,
                     const LiveCheckpoint* live) {
  make_directory(directory.fd(), kCheckpoints, S_IRWXU);
  const bool replaces = stat_entry(directory.fd(), join(kCheckpoints, label)).has_value();
  for (workspace::StagedTree& tree : staging.trees()) tree.upgrade();
  CheckpointWriter(directory, directory.path(), staging.trees(), staging.status().run_started)
      .write(staging.status(), join(kCheckpoints, label), live, true);
  if (replaces) sweep_contents(directory);
}

RolledBack roll_back(SandboxDirectory& directory, Staging& staging, const std::string& label,
                     const LiveCheckpoint* live) {
  check_has_checkpoint(directory, label);
  if (stat_entry(directory.fd(), kReplaced)) keep_replaced(directory);
  upgrade_checkpoint(directory, label);
  for (workspace::StagedTree& tree : staging.trees()) {
    tree.upgrade();
    if (live == nullptr) continue;
    const workspace::ContentStore none("");
    check_fits_run(
        tree,
        workspace::SavedTree::open(fmt::format("{}/trees/{}", checkpoint_path(directory, label),
                                               base_name(tree.storage_path())),
                                   directory.layers_path(), none),
        label);
  }
  CheckpointWriter(directory, directory.path(), staging.trees(), staging.status().run_started)
      .write(staging.status(), kReplaced, live, false);
  // If this is interrupted, the workload goes on, so it must never be completed later.
  if (live != nullptr) {
    RolledBack result = restore_running(directory, staging, label, *live);
    keep_replaced(directory);
    return result;
  }
  const Fd replaced = open_file(directory.fd(), kReplaced, kOpenDirectory);
  check(symlinkat(label.c_str(), replaced.get(), kTargetLink), "begin the rollback");
  check(fsync(replaced.get()), "begin the rollback");
  finish_rollback(directory);
  return {};
}

void finish_rollback(SandboxDirectory& directory) {
  if (stat_entry(directory.fd(), kFormat1Restoring)) finish_format1_rollback(directory);
  const Fd replaced = try_open(directory.fd(), kReplaced, kOpenDirectory);
  if (!replaced) return;
  if (const std::optional<std::string> label = try_read_link(replaced, kTargetLink)) {
    restore_stopped(directory, checkpoint_path(directory, *label));
    remove_file(replaced, kTargetLink);
    check(fsync(replaced.get()), "end the rollback");
  }
  keep_replaced(directory);
}

CheckpointReader::CheckpointReader(const SandboxDirectory& directory, const std::string& label)
    : store_((check_has_checkpoint(directory, label), upgrade_checkpoint(directory, label),
              join(directory.path(), kContents))),
      tree_(workspace::SavedTree::open(
          join(checkpoint_path(directory, label), join("trees", kTreeNames[0])),
          directory.layers_path(), store_)) {}

}  // namespace cordon::state
