#include "sandbox/staging.h"

#include "sandbox/git_marks.h"
#include "sys/codec.h"
#include "sys/text.h"

namespace cordon {

Staging::Staging(SandboxFolder& folder) : folder_(folder), status_(folder.status()) {
  open_trees();
}

void Staging::open_trees() {
  trees_.clear();
  for (const char* name : {"trees/workspace", "trees/git"}) {
    std::optional<StagedTree> tree = StagedTree::open(join(folder_.path(), name));
    if (!tree) break;
    trees_.push_back(std::move(*tree));
  }
}

Storage Staging::storage() const {
  Storage storage{folder_.name().text(), folder_.path()};
  if (status_.changes == 0 || trees_.empty()) return storage;
  storage.carried = trees_.front().is_copy() ? Strategy::copy : Strategy::overlay;
  for (const StagedTree& tree : trees_) {
    for (const std::string& path : tree.hidden())
      storage.hidden.push_back(join(tree.host_path(), path));
  }
  return storage;
}

bool Staging::is_spent() const {
  const bool is_empty = status_.changes == 0 && status_.run_started == 0;
  return status_.lifetime == Lifetime::one_run ||
         (status_.lifetime == Lifetime::while_changed && is_empty);
}

std::vector<Survey> Staging::survey_all() const {
  std::vector<Survey> surveys;
  const RunStart foreign{status_.run_started};
  for (size_t index = 0; index < trees_.size(); ++index) {
    const RunStart* start = index < starts_.size() ? &starts_[index] : &foreign;
    surveys.push_back(trees_[index].look(status_.run_started != 0 ? start : nullptr));
  }
  return surveys;
}

ChangeSet Staging::changes() const { return collect_changes(trees_, survey_all()); }

void Staging::recover(const Notify& notify) {
  const std::string boot = current_boot();
  const bool restarted = status_.boot != boot;
  if (!restarted && status_.run_started == 0 && !status_.review_at_start) return;
  status_.boot = boot;
  if (!settle().empty() && restarted) {
    notify(
        fmt::format("the machine has restarted since {} last ran; after a power cut its staged "
                    "files may be incomplete",
                    folder_.name().text()));
  }
}

void Staging::prepare(const Plan& plan, const Notify& notify) {
  hand_over(open_file(folder_.fd(), "home", kOpenFolder), plan.outside);
  if (plan.trees.empty()) return;
  trees_.clear();
  std::vector<std::string> left_out;
  for (const StagedTreePlan& tree : plan.trees) {
    const StagedTree::Settings settings{tree.path,
                                        tree.strategy == Strategy::copy,
                                        {tree.hidden.begin(), tree.hidden.end()},
                                        plan.outside};
    trees_.push_back(StagedTree::prepare(tree.storage, settings, status_.changes > 0, left_out));
  }
  if (!left_out.empty()) {
    notify(fmt::format("the copy lacks {} that you cannot read, such as {}",
                       count_of(left_out.size(), "path"), left_out.front()));
  }
}

void Staging::begin_run(int64_t time) {
  starts_.clear();
  for (const StagedTree& tree : trees_) {
    RunStart& start = starts_.emplace_back(RunStart{time});
    if (Fd index = try_open_beneath(tree.host(), ".git/index", O_RDONLY | O_NONBLOCK)) {
      start.indexes[".git/index"] = std::move(index);
    }
  }
  status_.used = status_.run_started = time;
  folder_.save(status_);
}

ChangeSet Staging::settle() {
  clear_git_marks(folder_, trees_);
  const std::vector<Survey> surveys = survey_all();
  ChangeSet set = collect_changes(trees_, surveys);
  if (set.empty()) {
    clear();
    return set;
  }
  std::string summary;
  status_.changes = 0;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const Change& change = set.changes[index];
    summary += fmt::format("{} {} {} {}\n", change.after.mode, change.after.size,
                           change.after.modified, change.path);
    if (is_worth_listing(set.changes, index)) ++status_.changes;
  }
  status_.changes_hash = fingerprint_of(summary);
  status_.review_at_start = false;
  for (size_t index = 0; index < trees_.size(); ++index) {
    trees_[index].settle(surveys[index]);
    status_.review_at_start |= surveys[index].holds_repeats;
  }
  status_.run_started = 0;
  folder_.save(status_);
  return set;
}

void Staging::clear() {
  clear_git_marks(folder_, trees_);
  for (StagedTree& tree : trees_) tree.clear();
  trees_.clear();
  status_ = {.lifetime = status_.lifetime, .boot = current_boot(), .used = status_.used};
  folder_.save(status_);
}

}  // namespace cordon
