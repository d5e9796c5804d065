#include "state/checkpoints.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "state/flush.h"
#include "state/git_marks.h"
#include "state/kept_options.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kDraft = "draft";
constexpr const char* kRestoring = "restoring";
constexpr const char* kSavedStatus = "saved-status";

// Copies the staged trees, the image layers and the home from one directory to another. `status` is
// the source's.
void copy_files(const SandboxDirectory& directory, const std::string& source, const Status& status,
                const std::string& destination, bool may_freeze) {
  const Fd target = open_file(kCurrentDirectory, destination, kOpenDirectory);
  make_directory(target, "trees", S_IRWXU);
  const Fd all = try_open(kCurrentDirectory, join(source, "trees"), kOpenDirectory);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    const std::string path = join("trees", entry.name);
    if (std::ranges::count(kTreeNames, entry.name) == 0) {
      workspace::clone_image_layer(all, entry.name, open_file(target, "trees", kOpenDirectory));
    } else if (const auto tree =
                   workspace::StagedTree::open(join(source, path), directory.layers_path())) {
      tree->look({status.run_started});
      workspace::clone_tree(*tree, join(destination, path), may_freeze);
    }
  }
  remove_tree(target, "home");
  workspace::copy_tree(open_file(kCurrentDirectory, source, kOpenDirectory), "home", target,
                       "home");
}

// The copy is renamed to `name` only once it is complete and synced to disk.
void make_copy(const SandboxDirectory& directory, const std::string& source, const Status& status,
               const std::string& name) {
  remove_tree(directory.fd(), kDraft);
  try {
    make_directory(directory.fd(), kDraft, S_IRWXU);
    const Fd draft = open_file(directory.fd(), kDraft, kOpenDirectory);
    // After a rollback, the sandbox has a whole private tree again.
    copy_files(directory, source, status, join(directory.path(), kDraft), name != kRestoring);
    create_file(draft, kSavedStatus, encode_status(status), 0600);
    check(syncfs(draft.get()), "flush the copy");
    check(renameat(directory.fd().get(), kDraft, directory.fd().get(), name.c_str()),
          "name the copy");
    check(fsync(directory.fd().get()), "flush the copy");
  } catch (const Error& error) {
    remove_tree(directory.fd(), kDraft);
    fail("cannot copy the files of {}: {}", directory.name().text(), error.what());
  }
}

// Rolling back to a checkpoint that records no image leaves the sandbox on its current image.
Status saved_status(const SandboxDirectory& directory, const std::string& copy) {
  Status status = decode_status(read_file(kCurrentDirectory, join(copy, kSavedStatus)));
  if (!status.image) status.image = directory.status().image;
  return status;
}

// The copied files are new, so they are flushed again and the status gets a new time.
void adopt(SandboxDirectory& directory, Status status, Lifetime lifetime) {
  status.lifetime = lifetime;
  status.boot = current_boot();
  status.used = status.settled = wall_clock_now();
  directory.save(status);
  flush_now(directory.fd(), status.settled);
}

}  // namespace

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

void save_checkpoint(const SandboxDirectory& directory, Staging& staging,
                     const policy::SandboxName& label) {
  if (label.text() == kBeforeRollback ||
      std::ranges::count(checkpoint_labels(directory), label.text()) > 0) {
    fail("the label {} is taken; choose another", label.text());
  }
  staging.flush();
  make_directory(directory.fd(), kCheckpoints, S_IRWXU);
  make_copy(directory, directory.path(), staging.status(), join(kCheckpoints, label.text()));
}

void roll_back(SandboxDirectory& directory, Staging& staging, const policy::SandboxName& label) {
  const std::vector<std::string> labels = checkpoint_labels(directory);
  if (std::ranges::count(labels, label.text()) == 0) {
    fail("{} has no checkpoint {}; it has {}", directory.name().text(), label.text(),
         labels.empty() ? "none" : join_strings(labels, ", "));
  }
  const std::string source = join(join(directory.path(), kCheckpoints), label.text());
  replace_file(directory.fd(), kSavedStatus, encode_status(staging.status()));
  make_copy(directory, source, saved_status(directory, source), kRestoring);
  finish_rollback(directory);
}

// Each step is idempotent. The current files move to the kBeforeRollback checkpoint as the restored
// files replace them.
void finish_rollback(SandboxDirectory& directory) {
  const FdRef own = directory.fd();
  if (!stat_entry(own, kRestoring)) return;
  const std::string spare = join(kCheckpoints, kBeforeRollback);
  const auto move = [&](const std::string& from, const std::string& to) {
    if (renameat(own.get(), from.c_str(), own.get(), to.c_str()) < 0 && errno != ENOENT)
      fail_errno("roll {} back", to);
  };
  if (stat_entry(own, kSavedStatus)) {
    remove_tree(own, spare);
    make_directory(own, spare, S_IRWXU);
    move(kSavedStatus, join(spare, kSavedStatus));
  }
  for (const char* part : {"trees", "home"}) {
    if (!stat_entry(own, join(kRestoring, part))) continue;
    // Renaming a directory needs write permission on it, and the workload can chmod its home.
    for (const std::string& path : {std::string(part), join(kRestoring, part)})
      chmod(join(directory.path(), path).c_str(), S_IRWXU);
    move(part, join(spare, part));
    move(join(kRestoring, part), part);
  }
  if (stat_entry(own, join(kRestoring, kSavedStatus))) {
    adopt(directory, saved_status(directory, join(directory.path(), kRestoring)),
          directory.status().lifetime);
  }
  remove_tree(own, kRestoring);
  workspace::sweep_frozen_layers(directory.layers_path());
}

// Until the copy is complete, the fork has Lifetime::one_run, so it is cleaned up after a crash.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name) {
  staging.flush();
  std::optional<SandboxDirectory> fork =
      SandboxDirectory::create(state, name, directory.workspace(), Lifetime::one_run);
  if (!fork) fail("a sandbox named {} exists already; choose another name", name.text());
  try {
    copy_files(directory, directory.path(), staging.status(), fork->path(), true);
    for (const char* file : {kPolicyFiles, kLastOptionsFile, kMoveFile})
      workspace::copy_tree(directory.fd(), file, fork->fd(), file);
    if (!staging.trees().empty())
      workspace::copy_tree(directory.fd(), kMarksFile, fork->fd(), kMarksFile);
    adopt(*fork, staging.status(), Lifetime::lasting);
  } catch (const Error& error) {
    fork->remove();
    fail("cannot copy the files of {}: {}", directory.name().text(), error.what());
  }
}

}  // namespace cordon::state
