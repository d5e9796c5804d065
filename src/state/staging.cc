#include "state/staging.h"

#include <sys/file.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/record.h"
#include "base/text.h"
#include "confine/private_layers.h"
#include "image/store.h"
#include "plan/fork_layers.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/fork_layers.h"
#include "state/git_marks.h"
#include "state/home_entries.h"
#include "state/host_hooks.h"
#include "state/image_changes.h"
#include "state/image_copy.h"
#include "state/image_storage.h"
#include "state/kept_image.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "state/spares.h"
#include "state/subordinate_ownership.h"
#include "state/volumes.h"
#include "sys/debug_log.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/copy.h"
#include "workspace/discard.h"
#include "workspace/git/borrowers.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/image_layer.h"
#include "workspace/layers.h"
#include "workspace/spare_directories.h"
#include "workspace/start.h"

namespace cordon::state {
namespace {

constexpr const char* kLeftBeside = "left-beside";

workspace::PathSet read_list(const SandboxDirectory& directory, const char* name) {
  const std::string list = try_read_file(directory.fd(), name).value_or("");
  const std::vector<std::string_view> paths = split(list, '\0');
  return {paths.begin(), paths.end()};
}

// Paths from earlier runs stay in the list, because those runs' changes may still be staged.
void add_to_list(const SandboxDirectory& directory, const char* name,
                 const std::vector<std::string>& paths) {
  workspace::PathSet all = read_list(directory, name);
  const size_t known = all.size();
  all.insert(paths.begin(), paths.end());
  if (all.size() != known)
    replace_file(directory.fd(), name, join_strings({all.begin(), all.end()}, {"\0", 1}));
}

std::string hash_of(const workspace::ChangeSet& set) {
  std::string text;
  for (const workspace::Change& change : set.changes) {
    // Git rewrites its index even without changes.
    const bool is_dated = change.git == workspace::GitRole::none;
    text += fmt::format("{} {} {} {}\n", change.after.mode, change.after.size,
                        is_dated ? change.after.modified : 0, change.path);
  }
  for (const workspace::RefChange& ref : set.refs) text += ref.name + ref.after;
  return workspace::fingerprint_of(text);
}

// All that a workload can leave in a tree. A file that was rewritten with the same content may have
// another time or other attributes, and an index may have forged caches.
constexpr uint64_t kEveryTrace = workspace::ManifestEntry::changed |
                                 workspace::ManifestEntry::adopted |
                                 workspace::ManifestEntry::decorated;

// Returns false if the disk is too full for `write`.
bool try_to_store(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (!is_disk_full(error.code())) throw;
    return false;
  }
}

void share_home_lock(FdRef lock) {
  check(retry([&] { return flock(lock.get(), LOCK_SH); }), "lock the shared home");
}

void prepare_private_layers(const plan::Plan& plan) {
  std::set<std::string_view> done;
  for (const plan::Mount& mount : plan.mounts) {
    if (!mount.private_layer || !done.insert(mount.private_layer->storage).second) continue;
    const auto& [lower, storage] = *mount.private_layer;
    workspace::prepare_upper_layer(storage, lower, plan.outside);
    confine::set_workdir_aside(storage);
  }
}

}  // namespace

Staging::Staging(SandboxDirectory& directory) : directory_(directory), status_(directory.status()) {
  open_trees();
}

Staging Staging::claimed(SandboxDirectory& directory, const workspace::Notify& notify) {
  retry_with_reserve(directory.state_path(), [&] { reclaim_subordinate_files(directory.fd()); });
  finish_rollback(directory);
  Staging staging(directory);
  if (staging.status_.run_started != 0) note_lost_run(directory, notify);
  staging.recover();
  if (staging.status_.suspect) {
    notify(
        fmt::format("warning: the machine went down before the changes of {} were on the disk, so "
                    "they are suspect",
                    directory.name().text()));
  }
  return staging;
}

void Staging::open_trees() {
  trees_.clear();
  for (const char* name : kTreeNames) {
    std::optional<workspace::StagedTree> tree = workspace::StagedTree::open(
        fmt::format("{}/trees/{}", directory_.path(), name), directory_.layers_path());
    if (!tree) break;
    trees_.push_back(std::move(*tree));
  }
}

plan::Storage Staging::storage() const {
  plan::Storage storage{directory_.name().text(), directory_.path()};
  storage.fork_layers = find_fork_layers(directory_.path());
  for (const workspace::StagedTree& tree : trees_) {
    const workspace::ManifestHeader& header = tree.manifest().header;
    const workspace::Layers& layers = header.layers;
    storage.has_changed_snapshot |= header.is_snapshot && status_.changes > 0;
    storage.layers.push_back(
        {layers.frozen.empty()
             ? ""
             : fmt::format("{}/{}/{}", tree.layers_path(), layers.frozen, plan::kTreeFiles),
         {layers.shared.begin(), layers.shared.end()},
         layers.shares_source || (!layers.frozen.empty() && !tree.is_git_directory())});
    for (const std::string& path :
         status_.changes > 0 ? header.screening.hidden : workspace::PathSet())
      storage.hidden.push_back(join(tree.host_path(), path));
  }
  return storage;
}

// Returns whether it has left files out.
bool Staging::look(bool skims) const {
  if (is_exact_) return false;
  bool has_skimmed = false;
  try {
    for (const workspace::StagedTree& tree : trees_)
      has_skimmed |= tree.look({.run_started = status_.run_started, .skims = skims});
  } catch (const Error& error) {
    if (error.code() != ELOOP) throw;
    throw Error(fmt::format("{}; remove it in another run, or drop all with `cordon discard`",
                            error.what()),
                ELOOP);
  }
  is_exact_ = !has_skimmed;
  return has_skimmed;
}

std::vector<workspace::Survey> Staging::survey_all(const workspace::SurveyOptions& options) const {
  look(false);
  return workspace::survey_trees(trees_, options);
}

workspace::ChangeSet Staging::collect(std::vector<workspace::Survey> surveys) const {
  const bool has_files = !surveys.empty() && !surveys.front().changes.empty();
  workspace::ChangeSet set = workspace::collect_changes(
      trees_, std::move(surveys),
      has_files ? find_host_hooks(directory_.workspace()) : workspace::PathSet());
  // Every change to a policy file is risky, because even deleting one can loosen the policy.
  workspace::PathSet policy;
  for (const std::string& path :
       has_files ? read_list(directory_, kPolicyFiles) : workspace::PathSet())
    policy.insert(lower_case(path));
  for (workspace::Change& change : set.changes) {
    if (change.tree != 0 || policy.empty() || !is_within_any(lower_case(change.path), policy))
      continue;
    change.risk = "Cordon's own policy";
    change.ignored_part = 0;
  }
  return set;
}

workspace::ChangeSet Staging::changes(const workspace::SurveyOptions& options) const {
  return collect(survey_all(options));
}

// The status file is not synced either, so after a crash it may be older than the staged files.
bool Staging::survived_restart() const {
  const int64_t safe = flushed_until(directory_.fd());
  if (status_.run_started != 0 || (status_.changes > 0 && safe < status_.settled)) return false;
  return std::ranges::none_of(changes().changes, [&](const workspace::Change& change) {
    return change.after.changed > safe;
  });
}

// A tree without changes is never flushed, so it is made again. Its files may be damaged, and would
// then look like changes. The status may be older than the files, so a later change still counts.
void Staging::recover_from_reboot() {
  bool is_damaged = false;
  for (workspace::StagedTree& tree : trees_) is_damaged |= workspace::reset_damaged_records(tree);
  const bool is_idle = status_.changes == 0 && status_.run_started == 0;
  const auto is_later = [this](const workspace::Change& change) {
    return change.after.changed > status_.settled;
  };
  if (is_idle && !has_snapshot_to_keep() && std::ranges::none_of(changes().changes, is_later)) {
    for (workspace::StagedTree& tree : std::exchange(trees_, {})) tree.destroy();
  } else if (is_damaged || !survived_restart()) {
    status_.suspect = true;
  }
}

void Staging::recover() {
  const std::string boot = current_boot();
  if (status_.boot == boot && status_.run_started == 0) return;
  try {
    if (std::exchange(status_.boot, boot) != boot) recover_from_reboot();
    settle();
  } catch (const Error& error) {
    // A tree too deep to list must not block the run that could repair it.
    if (error.code() != ELOOP) throw;
    status_.changes = std::max<uint64_t>(status_.changes, 1);
    directory_.save(status_);
  }
}

// Returns the shared home's parent directory. The lock is on a sibling file, which the workload
// cannot reach. It is exclusive if `is_alone` is set.
Fd Staging::join_shared_home(const std::string& path, bool& is_alone) {
  const std::string all(parent_of(path));
  make_directories(all, S_IRWXU);
  Fd homes = open_file(kCurrentDirectory, all, kOpenDirectory);
  home_lock_ = open_file(homes, fmt::format(".{}", base_name(path)), O_RDWR | O_CREAT, 0600);
  is_alone = flock(home_lock_.get(), LOCK_EX | LOCK_NB) == 0;
  if (!is_alone) share_home_lock(home_lock_);
  make_directory(homes, std::string(base_name(path)), S_IRWXU);
  return homes;
}

// A stored tree is kept, even without changes, so that only the host's differences are copied.
workspace::StagedTree Staging::find_tree(size_t index, const plan::StagedTreePlan& wanted) {
  if (index < trees_.size() && trees_[index].host_path() == wanted.path)
    return std::move(trees_[index]);
  const std::string layers = directory_.layers_path();
  make_directory(directory_.fd(), "trees", S_IRWXU);
  remove_tree(kCurrentDirectory, wanted.storage);
  std::optional<workspace::StagedTree> tree =
      take_spare(directory_.state_path(), wanted.path, wanted.storage)
          ? workspace::StagedTree::open(wanted.storage, layers)
          : std::nullopt;
  return tree ? std::move(*tree)
              : workspace::StagedTree::create(wanted.storage, layers, wanted.path);
}

workspace::RefreshResult Staging::prepare(const plan::Plan& plan,
                                          const workspace::CopyProgress& progress) {
  fill_reserve(directory_.state_path());
  thaw_fork_layers(directory_, &plan);
  for (const plan::Mount& mount : plan.mounts) {
    if (const auto layered = plan::find_layered_storage(plan, mount))
      workspace::renew_workdir(open_file(kCurrentDirectory, layered->directory, kOpenDirectory));
  }
  bool is_alone = true;
  const Fd homes = plan.shared_home.empty() ? Fd() : join_shared_home(plan.home, is_alone);
  const Fd home =
      open_own(homes ? FdRef(homes) : directory_.fd(), base_name(plan.home), kOpenDirectory);
  if (!home)
    fail("the sandbox {} has lost its home directory; remove it with `cordon rm`", plan.name);
  if ((stat_of(home).st_mode & S_IRWXU) != S_IRWXU) set_mode(home, S_IRWXU, "the private home");
  workspace::chown_tree(home, plan.outside);
  renew_home_entries(plan, home, is_alone);
  if (homes) share_home_lock(home_lock_);
  prepare_private_layers(plan);
  if (plan.image) prepare_image_storage(plan);
  prepare_volumes(plan);
  if (plan.trees.empty()) return {};
  if (!plan.policy_files.empty()) add_to_list(directory_, kPolicyFiles, plan.policy_files);
  for (size_t index = 0; index < trees_.size(); ++index) {
    workspace::StagedTree& tree = trees_[index];
    if (index < plan.trees.size() && plan.trees[index].path == tree.host_path()) continue;
    if (status_.changes > 0 && tree.manifest().has_any(workspace::ManifestEntry::changed)) {
      fail(
          "the sandbox holds changes to {}, which the workspace no longer uses; apply or discard "
          "them first",
          tree.host_path());
    }
    tree.destroy();
  }
  is_exact_ = false;
  try {
    std::vector<workspace::StagedTree> trees;
    trees.reserve(plan.trees.size());
    for (const plan::StagedTreePlan& wanted : plan.trees)
      trees.push_back(find_tree(trees.size(), wanted));
    trees_ = std::move(trees);
    return workspace::prepare_trees(trees_, plan, status_.changes > 0, progress);
  } catch (const Error& error) {
    open_trees();
    for (size_t index = trees_.size(); index < plan.trees.size(); ++index)
      remove_tree(kCurrentDirectory, plan.trees[index].storage);
    if (error.code() == 0) throw;
    const bool holds_the_space = error.code() == ENOSPC && status_.changes > 0;
    throw Error(
        fmt::format(
            "cannot stage {} in {}: {}{}", plan.workspace, directory_.path(), error.what(),
            holds_the_space ? "; `cordon discard -- PATH` frees the space of a staged file" : ""),
        error.code());
  }
}

void Staging::keep_image(const plan::Plan& plan, const workspace::Notify& notify) {
  const KeptImage before = status_.image.value();
  const KeptImage after = image_after(before, plan);
  if (after == before) return;
  status_.image = after;
  directory_.save(status_);
  if (before.id.empty() || after.id == before.id || after.name.empty()) return;
  notify(
      fmt::format("the sandbox was on another image; `--image {}` returns to that one, with the "
                  "sandbox's changes to it",
                  image::short_image_id(before.id)));
}

void Staging::set_lifetime(Lifetime lifetime) {
  status_.lifetime = lifetime;
  directory_.save(status_);
}

void Staging::begin_run(int64_t time) {
  if (status_.run_started == 0) status_.run_started = time;
  status_.used = time;
  directory_.save(status_);
  is_exact_ = false;
}

// Edits inside a large added directory change no count and no summary, so they are left for the
// next command that lists the changes.
std::optional<workspace::ChangeSet> Staging::settle_run() {
  look(true);
  const auto is_surveyed = [](const workspace::StagedTree& tree) {
    return tree.manifest().header.is_surveyed;
  };
  if (!std::ranges::all_of(trees_, is_surveyed) || try_stat(directory_.fd(), kMarksFile))
    return settle();
  if (status_.changes == 0 && !has_snapshot_to_keep()) {
    for (const workspace::StagedTree& tree : trees_) tree.manifest().header.is_snapshot = false;
  }
  // Only listing marks can be new, and they are not worth a failure.
  try_to_store([this] { std::ranges::for_each(trees_, &workspace::StagedTree::save); });
  save_settled(true);
  return std::nullopt;
}

void Staging::save_settled(bool is_stored) {
  if (is_stored) status_.run_started = 0;
  status_.settled = wall_clock_now();
  directory_.save(status_);
  if (status_.lifetime != Lifetime::one_run && (status_.changes > 0 || has_snapshot_to_keep()))
    flush_later(directory_.fd(), status_.settled);
}

void Staging::finish_git_files() {
  look(false);
  if (!is_live()) clear_git_marks(directory_, trees_);
  if (status_.lifetime == Lifetime::one_run && !is_live()) return;
  for (const workspace::StagedTree& tree : trees_) {
    is_exact_ = false;  // also if the copy fails
    is_exact_ = !workspace::give_borrowers_their_objects(tree, trees_.back());
    look(false);
  }
}

// The changes can be listed, applied and discarded without an up-to-date manifest, as after a
// killed run. So a full disk only defers writing it, and the reserve is kept for writes that cannot
// wait.
workspace::ChangeSet Staging::settle(bool keeps_snapshot) {
  const bool is_finished = try_to_store(
      [this] { retry_with_reserve(directory_.state_path(), [this] { finish_git_files(); }); });
  std::vector<workspace::Survey> surveys = survey_all();
  if (std::ranges::any_of(surveys, [](const workspace::Survey& survey) {
        return !survey.spare_directories.empty();
      })) {
    for (size_t index = 0; index < trees_.size(); ++index)
      workspace::recover_spare_directories(trees_[index].files(), surveys[index].spare_directories);
    is_exact_ = false;
    surveys = survey_all();
  }
  workspace::ChangeSet set = collect(std::move(surveys));
  if (set.empty()) {
    drop_changes(workspace::ManifestEntry::changed, keeps_snapshot);
    return set;
  }
  status_.changes = count_listed(set);
  status_.changes_hash = hash_of(set);
  const auto store = [&] {
    for (const workspace::StagedTree& tree : trees_) {
      tree.manifest().header.is_surveyed = true;
      tree.save();
    }
  };
  save_settled(is_finished && try_to_store(store));
  return set;
}

workspace::ChangeSet Staging::settle() { return settle(has_snapshot_to_keep()); }

void Staging::settle_applied() { settle(false); }

// In copy mode, the default sandbox starts afresh once it holds no change, and a named one does
// not.
bool Staging::has_snapshot_to_keep() const {
  return status_.lifetime == Lifetime::lasting && !trees_.empty() &&
         trees_.front().manifest().header.is_snapshot &&
         directory_.name().text() !=
             policy::SandboxName::default_for(directory_.workspace()).text();
}

void Staging::revert(const workspace::ChangeSet& set,
                     const std::function<bool(const workspace::Change&)>& is_chosen) {
  std::vector<std::vector<std::string>> paths(trees_.size());
  for (const workspace::Change& change : set.changes) {
    if (!is_chosen(change)) continue;
    if (workspace::is_merged(change) && change.risk.empty())
      fail("git's state can only be discarded with all the rest");
    paths[change.tree].push_back(change.path);
  }
  retry_with_reserve(directory_.state_path(), [&] {
    for (size_t index = 0; index < trees_.size(); ++index)
      workspace::discard_paths(trees_[index], paths[index]);
  });
  if (!is_live()) settle();
}

// A tree that cannot be cleaned, as on a full disk, is removed, and the next start copies it again.
void Staging::drop_changes(uint64_t flags, bool keeps_snapshot) {
  const bool is_thorough = flags == kEveryTrace;
  try {
    for (const workspace::StagedTree& tree : trees_) {
      if (is_thorough &&
          (tree.files_name() != plan::kTreeFiles || !tree.manifest().header.layers.frozen.empty()))
        fail("the tree has no whole copy to keep");
    }
    look(false);
    for (const workspace::StagedTree& tree : trees_) {
      remove_file(tree.storage(), workspace::kRefBaselineFile);
      tree.manifest().header.is_snapshot &= keeps_snapshot;
      tree.manifest().header.is_surveyed = true;
      workspace::discard_entries(tree, flags);
    }
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error& error) {
    debug("removing the private trees: {}", error.what());
    for (workspace::StagedTree& tree : std::exchange(trees_, {})) tree.destroy();
    workspace::sweep_frozen_layers(directory_.layers_path());
  }
  clear_git_marks(directory_, {});
  status_ = {.lifetime = status_.lifetime,
             .boot = current_boot(),
             .used = status_.used,
             .image = status_.image};
  save_settled(true);
}

void Staging::clear() { drop_changes(kEveryTrace, false); }

void Staging::keep_trees_as_spares() noexcept {
  try {
    const auto is_clean = [](const workspace::StagedTree& tree) {
      return tree.manifest().header.layers.frozen.empty() && !tree.manifest().has_any(kEveryTrace);
    };
    if (!is_exact_ || !std::ranges::all_of(trees_, is_clean)) clear();
    for (const workspace::StagedTree& tree : std::exchange(trees_, {}))
      keep_spare(directory_.state_path(), tree.host_path(), tree.storage_path());
  } catch (const std::exception& error) {
    debug("cannot keep a spare tree: {}", error.what());
  }
}

void adopt_status(SandboxDirectory& directory, Status status, Lifetime lifetime, bool flushes) {
  status.lifetime = lifetime;
  status.boot = current_boot();
  status.used = status.settled = wall_clock_now();
  directory.save(status);
  if (flushes) flush_now(directory.fd(), status.settled);
}

// The stored paths are relative to the state directory, which may be moved.
void note_left_beside(const SandboxDirectory& directory, const std::string& stored) {
  add_to_list(directory, kLeftBeside,
              {std::string(relative_to(stored, parent_of(parent_of(directory.path()))))});
}

bool holds_work(const SandboxDirectory& directory) {
  const Status status = directory.status();
  const auto is_there = [&](const std::string& path) {
    return try_stat(directory.fd(), join("../..", path)).has_value();
  };
  const auto is_users = [](const std::string& label) { return label != kBeforeSync; };
  return status.changes > 0 || status.run_started != 0 ||
         std::ranges::any_of(checkpoint_labels(directory), is_users) ||
         std::ranges::any_of(read_list(directory, kLeftBeside), is_there);
}

bool holds_image_changes(const SandboxDirectory& directory) {
  constexpr std::string_view kPrefix = "image-";
  const image::ImageStore store(directory.state_path());
  const Fd trees = try_open(directory.fd(), "trees", kOpenDirectory);
  for (const DirectoryEntry& entry :
       trees ? list_directory(trees) : std::vector<DirectoryEntry>()) {
    if (!entry.name.starts_with(kPrefix)) continue;
    const std::string id = entry.name.substr(kPrefix.size());
    const std::optional<image::StoredImage> image =
        store.try_find(policy::ImageName(id.substr(0, id.find('-'))));
    if (!image) continue;
    const std::string storage = plan::image_layer_of(directory.path(), image->record.id);
    fold_writable_copy(image->layers, storage);
    if (has_image_changes(storage, image->layers)) return true;
  }
  return has_volume_files(directory.fd());
}

bool is_expired(const SandboxDirectory& directory) {
  const Lifetime lifetime = directory.status().lifetime;
  return lifetime == Lifetime::one_run ||
         (lifetime == Lifetime::while_changed && !holds_work(directory) &&
          !holds_image_changes(directory));
}

size_t count_listed(const workspace::ChangeSet& set) {
  size_t count = 0;
  bool has_git = !set.refs.empty();
  for (size_t index = 0; index < set.changes.size(); ++index) {
    if (workspace::is_git_internal(set.changes[index])) {
      has_git = true;
    } else if (workspace::is_worth_listing(set.changes, index)) {
      ++count;
    }
  }
  return count + (has_git ? 1 : 0);
}

}  // namespace cordon::state
