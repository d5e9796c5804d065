#include "state/staging.h"

#include <sys/file.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "image/store.h"
#include "policy/units.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/git_marks.h"
#include "state/host_hooks.h"
#include "state/kept_image.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/conversion.h"
#include "workspace/git/ref_tables.h"
#include "workspace/spare_directories.h"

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
    std::optional<workspace::StagedTree> tree =
        workspace::StagedTree::open(fmt::format("{}/trees/{}", directory_.path(), name));
    if (!tree) break;
    trees_.push_back(std::move(*tree));
  }
}

plan::Storage Staging::storage() const {
  plan::Storage storage{directory_.name().text(), directory_.path()};
  if (status_.changes == 0 || trees_.empty()) return storage;
  storage.pending_strategy =
      trees_.front().is_copy() ? plan::Strategy::copy : plan::Strategy::overlay;
  for (const workspace::StagedTree& tree : trees_) {
    for (const std::string& path : tree.hidden())
      storage.hidden.push_back(join(tree.host_path(), path));
  }
  return storage;
}

std::vector<workspace::Survey> Staging::survey_all() const {
  std::vector<workspace::Survey> surveys;
  const workspace::RunStart foreign{status_.run_started};
  try {
    for (size_t index = 0; index < trees_.size(); ++index) {
      const workspace::RunStart* start = index < starts_.size() ? &starts_[index] : &foreign;
      surveys.push_back(
          trees_[index].compare_with_host(status_.run_started != 0 ? start : nullptr));
    }
  } catch (const Error& error) {
    if (error.code() != ELOOP) throw;
    throw Error(fmt::format("{}; remove it in another run, or drop all with `cordon discard`",
                            error.what()),
                ELOOP);
  }
  return surveys;
}

workspace::ChangeSet Staging::collect(const std::vector<workspace::Survey>& surveys) const {
  const bool has_files = !surveys.empty() && !surveys.front().changes.empty();
  workspace::ChangeSet set = workspace::collect_changes(
      trees_, surveys, has_files ? find_host_hooks(directory_.workspace()) : workspace::PathSet());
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

workspace::ChangeSet Staging::changes() const { return collect(survey_all()); }

// The status file is not synced either, so after a crash it may be older than the staged files.
bool Staging::survived_restart() const {
  const int64_t safe = flushed_until(directory_.fd());
  if (status_.run_started != 0 || (status_.changes > 0 && safe < status_.settled)) return false;
  return std::ranges::none_of(changes().changes, [&](const workspace::Change& change) {
    return change.after.changed > safe;
  });
}

void Staging::recover() {
  const std::string boot = current_boot();
  if (status_.boot == boot && status_.run_started == 0 && !status_.review_at_start) return;
  try {
    if (std::exchange(status_.boot, boot) != boot && !survived_restart()) {
      status_.suspect = true;
      // Changes missing from the baseline may come from any run since the last flush.
      if (status_.run_started == 0)
        status_.run_started = std::max<int64_t>(flushed_until(directory_.fd()), 1);
      for (workspace::StagedTree& tree : trees_) tree.reset_corrupt_baselines();
    }
    settle();
  } catch (const Error& error) {
    // A tree too deep to list must not block the run that could repair it.
    if (error.code() != ELOOP) throw;
    status_.changes = std::max<uint64_t>(status_.changes, 1);
    directory_.save(status_);
  }
}

// Returns the shared home's parent directory. The lock is on a sibling file, which the workload
// cannot reach.
Fd Staging::join_shared_home(const std::string& path) {
  const std::string all(parent_of(path));
  make_directories(all, S_IRWXU);
  Fd homes = open_file(kCurrentDirectory, all, kOpenDirectory);
  home_lock_ = open_file(homes, fmt::format(".{}", base_name(path)), O_RDWR | O_CREAT, 0600);
  check(retry([&] { return flock(home_lock_.get(), LOCK_SH); }), "lock the shared home");
  make_directory(homes, std::string(base_name(path)), S_IRWXU);
  return homes;
}

void Staging::prepare(const plan::Plan& plan, const workspace::Notify& notify) {
  fill_reserve(directory_.state_path());
  const Fd homes = plan.shared_home.empty() ? Fd() : join_shared_home(plan.home);
  const Fd home =
      open_own(homes ? FdRef(homes) : directory_.fd(), base_name(plan.home), kOpenDirectory);
  if (!home)
    fail("the sandbox {} has lost its home directory; remove it with `cordon rm`", plan.name);
  if ((stat_of(home).st_mode & S_IRWXU) != S_IRWXU) set_mode(home, S_IRWXU, "the private home");
  workspace::chown_tree(home, plan.outside);
  std::vector<std::string> left_out;
  if (plan.image && !plan.image->storage.empty())
    workspace::StagedTree::prepare(plan.image->storage,
                                   {plan.image->root, plan.image->is_copy, {}, plan.outside}, true,
                                   left_out)
        .tidy();
  if (plan.trees.empty()) return;
  if (!plan.policy_files.empty()) add_to_list(directory_, kPolicyFiles, plan.policy_files);

  const bool keep = status_.changes > 0;
  for (size_t index = 0; index < trees_.size(); ++index) {
    if (index < plan.trees.size() && plan.trees[index].path == trees_[index].host_path()) continue;
    if (keep && !trees_[index].is_untouched()) {
      fail(
          "the sandbox holds changes to {}, which the workspace no longer uses; apply or discard "
          "them first",
          trees_[index].host_path());
    }
    remove_tree(directory_.fd(), join("trees", kTreeNames.at(index)));
  }
  trees_.clear();
  for (const plan::StagedTreePlan& tree : plan.trees) {
    const workspace::StagedTree::Settings settings{tree.path,
                                                   tree.strategy == plan::Strategy::copy,
                                                   {tree.hidden.begin(), tree.hidden.end()},
                                                   plan.outside};
    trees_.push_back(workspace::StagedTree::prepare(tree.storage, settings, keep, left_out));
  }
  if (!left_out.empty()) {
    notify(fmt::format("the copy lacks {} that you cannot read, such as {}",
                       count_of(left_out.size(), "path"), left_out.front()));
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

void Staging::begin_run(int64_t time) {
  if (status_.run_started == 0) status_.run_started = time;
  status_.used = time;
  directory_.save(status_);
  starts_.clear();
  if (trees_.empty() || status_.run_started != time) return;
  const std::string index =
      join(plan::find_git_directory(directory_.workspace()).value_or(""), "index");
  starts_.resize(trees_.size());
  for (size_t number = 0; number < trees_.size(); ++number) {
    starts_[number].time = time;
    const workspace::StagedTree& tree = trees_[number];
    if (!is_within(index, tree.host_path())) continue;
    const std::string path(relative_to(index, tree.host_path()));
    Fd file = try_open_beneath(tree.host(), path, O_RDONLY | O_NONBLOCK);
    if (!file || !S_ISREG(stat_of(file).st_mode)) continue;
    // The workspace tree's survey looks under ".git/index" to learn which files git tracked.
    if (path != ".git/index") starts_.front().indexes[".git/index"] = duplicate(file);
    starts_[number].indexes[path] = std::move(file);
  }
}

// The changes can be listed, applied and discarded without an up-to-date baseline, as after a
// killed run. So a full disk only defers writing the baseline, and the reserve is kept for writes
// that cannot wait.
workspace::ChangeSet Staging::settle() {
  const bool is_unmarked = try_to_store([this] {
    retry_with_reserve(directory_.state_path(), [this] { clear_git_marks(directory_, trees_); });
  });
  std::vector<workspace::Survey> surveys = survey_all();
  if (std::ranges::any_of(surveys, [](const workspace::Survey& survey) {
        return !survey.spare_directories.empty();
      })) {
    for (size_t index = 0; index < trees_.size(); ++index)
      workspace::recover_spare_directories(trees_[index].staged(),
                                           surveys[index].spare_directories);
    surveys = survey_all();
  }
  bool has_new_copies = false;
  try_to_store([&] {
    for (size_t index = 0; index < trees_.size(); ++index)
      has_new_copies |= workspace::copy_up_ref_tables(trees_[index], surveys[index]);
  });
  if (has_new_copies) surveys = survey_all();
  workspace::ChangeSet set = collect(surveys);
  if (set.empty()) {
    clear();
    return set;
  }
  status_.changes = count_listed(set);
  status_.changes_hash = hash_of(set);
  const auto store_baselines = [&] {
    for (size_t index = 0; index < trees_.size(); ++index) trees_[index].settle(surveys[index]);
  };
  const bool is_stored = is_unmarked && try_to_store(store_baselines);
  status_.review_at_start =
      !is_stored || std::ranges::any_of(surveys, &workspace::Survey::has_unchanged_entries);
  if (is_stored) status_.run_started = 0;
  status_.settled = wall_clock_now();
  directory_.save(status_);
  if (status_.lifetime != Lifetime::one_run) flush_later(directory_.fd(), status_.settled);
  return set;
}

void Staging::flush() const {
  if (status_.changes > 0) flush_now(directory_.fd(), status_.settled);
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
  // A half-restored file would look like a change, so check for enough space first.
  workspace::DiskSpace needed;
  for (size_t index = 0; index < trees_.size(); ++index) {
    const workspace::DiskSpace part = trees_[index].space_to_revert(paths[index]);
    needed = {needed.bytes + part.bytes, needed.inodes + part.inodes};
  }
  if (!make_room(directory_.state_path(), needed)) {
    fail(
        "nothing was discarded, as the disk has no room to restore your version ({} in {}); "
        "discard large new files first",
        policy::format_size(needed.bytes), count_of(needed.inodes, "file"));
  }
  for (size_t index = 0; index < trees_.size(); ++index) trees_[index].revert(paths[index]);
  settle();
}

void Staging::clear() {
  for (workspace::StagedTree& tree : trees_) tree.clear();
  trees_.clear();
  clear_git_marks(directory_, {});
  status_ = {.lifetime = status_.lifetime,
             .boot = current_boot(),
             .used = status_.used,
             .image = status_.image};
  directory_.save(status_);
}

// The workspace tree is converted last, because it determines the strategy of the next run.
void Staging::turn_into_copies(Owner owner) {
  if (status_.changes == 0) return;
  for (size_t index = trees_.size(); index-- > 0;)
    workspace::convert_to_copy(fmt::format("{}/trees/{}", directory_.path(), kTreeNames.at(index)),
                               owner);
  open_trees();
  settle();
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
  return status.changes > 0 || status.run_started != 0 || !checkpoint_labels(directory).empty() ||
         std::ranges::any_of(read_list(directory, kLeftBeside), is_there);
}

bool is_expired(const SandboxDirectory& directory) {
  const Lifetime lifetime = directory.status().lifetime;
  return lifetime == Lifetime::one_run ||
         (lifetime == Lifetime::while_changed && !holds_work(directory));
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
