#include "ops/auto_apply.h"

#include <algorithm>
#include <set>

#include "ops/apply_choice.h"
#include "remote/remote_proxy.h"
#include "state/subordinate_ownership.h"
#include "sys/debug_log.h"
#include "workspace/git/index_merge.h"
#include "workspace/git/refs.h"
#include "workspace/tree_watch.h"

namespace cordon::ops {
namespace {

using namespace std::chrono_literals;

// A batch begins when the sandbox has been quiet for the first, or busy for the second.
constexpr auto kQuietTime = 100ms;
constexpr auto kLongestDelay = 400ms;
constexpr auto kPollPeriod = 500ms;
// More deletions than this wait for a review, whether they come at once or within the window.
constexpr size_t kMaxDeletions = 20;
constexpr auto kDeletionWindow = 60s;

bool is_deletion(const workspace::Change& change) {
  return change.git == workspace::GitRole::none && !change.after.exists() &&
         !change.before.is_directory();
}

// A file whose content is among the added ones has only been moved.
size_t count_deletions(const workspace::StagedTree& tree, const workspace::ChangeSet& set) {
  std::multimap<uint64_t, workspace::ManifestEntry> deleted;
  for (const workspace::Change& change : set.changes) {
    if (is_deletion(change)) deleted.emplace(change.before.size, tree.manifest().at(change.path));
  }
  workspace::TreeReader own = tree.reader();
  for (const workspace::Change& change : set.changes) {
    const auto [first, last] = deleted.equal_range(change.after.size);
    if (first == last || change.tree != 0 || change.before.exists() || !change.after.is_file() ||
        change.ignored_part != 0 || !change.risk.empty())
      continue;
    const std::string fingerprint =
        workspace::fingerprint_of(own.read(change.path, workspace::kMaxMaskedBytes).value_or(""));
    const auto same = std::find_if(
        first, last, [&](const auto& each) { return each.second.has_fingerprint(fingerprint); });
    if (same != last) deleted.erase(same);
  }
  return deleted.size();
}

bool is_mass_deletion(const workspace::StagedTree& tree, const workspace::ChangeSet& set,
                      size_t earlier) {
  const size_t count = count_deletions(tree, set);
  const auto removes_repository = [](const workspace::Change& change) {
    return base_name(change.path) == ".git" && !change.after.exists();
  };
  if (count == 0) return false;
  size_t files = 0;
  for (const workspace::Manifest::Row& row : tree.manifest().rows()) {
    if (row.entry.base.is_file() && !is_within(tree.manifest().path_of(row), ".git")) ++files;
  }
  return count + earlier > kMaxDeletions || (count > 1 && count * 2 > files) ||
         std::ranges::any_of(set.changes, removes_repository);
}

bool needs_review(const workspace::RefChange& ref) {
  return ref.conflict != workspace::Conflict::none || ref.after.empty() ||
         ref.arrival == workspace::RefChange::Arrival::rewritten ||
         ref.name == workspace::kStashRef ||
         (is_within(ref.name, "refs/tags") && !ref.before.empty());
}

// Whether HEAD, its branch or the index must wait, as in the middle of a merge or a rebase.
bool checkout_needs_review(const workspace::ChangeSet& set) {
  constexpr auto kOperations = std::to_array<std::string_view>(
      {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"});
  return std::ranges::any_of(set.refs,
                             [](const workspace::RefChange& ref) {
                               return needs_review(ref) &&
                                      (ref.checked_out_in || ref.name == "HEAD");
                             }) ||
         std::ranges::any_of(set.changes, [&](const workspace::Change& change) {
           return workspace::is_merged(change) &&
                  ((change.risk.empty() && change.conflict != workspace::Conflict::none) ||
                   std::ranges::count(kOperations, base_name(change.path)) > 0);
         });
}

// The files that belong to waiting commits or stashes. Returns nullopt if any file may.
std::optional<workspace::PathSet> files_that_wait(std::span<const workspace::StagedTree> trees,
                                                  const workspace::ChangeSet& set,
                                                  bool holds_checkout) {
  workspace::PathSet paths;
  for (const workspace::RefChange& ref : set.refs)
    paths.insert(ref.stashed_paths.begin(), ref.stashed_paths.end());
  for (const workspace::Change& change : set.changes) {
    if (!holds_checkout || !workspace::is_merged(change) || base_name(change.path) != "index")
      continue;
    std::optional<workspace::PathSet> staged =
        workspace::paths_staged_in(change, trees[change.tree], trees.front());
    if (!staged) return std::nullopt;
    paths.merge(*staged);
  }
  return paths;
}

class AutoApplier {
 public:
  AutoApplier(const policy::SandboxName& name, const workspace::Notify& notify)
      : name_(name), notify_(notify) {}

  void follow(FdRef run) {
    const std::unique_ptr<Sandbox> sandbox = open();
    if (!sandbox) return;
    state::SandboxDirectory directory = sandbox->reopen_directory();
    state::enter_subordinate_namespace(directory.fd());
    state::Staging staging(directory);
    // Writes to a remote tree, or through an overlay, give no event here.
    const bool polls = remote::has_remote_proxy(directory.fd()) ||
                       std::ranges::any_of(staging.trees(), [](const auto& tree) {
                         return !tree.manifest().header.layers.empty();
                       });
    workspace::TreeWatch watch(staging.trees(), workspace::Side::staged, polls);
    std::optional<Clock::time_point> due = Clock::now();
    std::optional<Clock::time_point> first_event;
    for (bool has_ended = false; !has_ended;) {
      Poller poller;
      poller.watch(run, POLLIN, [&] { has_ended = true; });
      if (!watch.is_blind()) {
        poller.watch(watch.fd(), POLLIN, [&] {
          if (!watch.read_events().any) return;
          if (!first_event) first_event = Clock::now();
          due = std::min(Clock::now() + kQuietTime, *first_event + kLongestDelay);
        });
      }
      poller.wait(due);
      if (has_ended || !due || Clock::now() < *due) continue;
      const Clock::time_point start = Clock::now();
      // Deletions that are still going on may be the start of many.
      const bool is_quiet = !first_event || *due < *first_event + kLongestDelay;
      due = first_event = std::nullopt;
      watch.take_directories();
      if (!try_batch(is_quiet) || watch.is_blind())
        due = Clock::now() + std::max<Clock::duration>(kPollPeriod, 3 * (Clock::now() - start));
    }
  }

  // Returns false if it is worth trying again without a further event.
  bool try_batch(bool is_quiet, bool is_last = false) {
    try {
      const std::unique_ptr<Sandbox> sandbox = open();
      workspace::ChangeSet all = sandbox ? sandbox->changes() : workspace::ChangeSet();
      if (all.empty()) return true;
      if (!is_last && is_git_at_work(sandbox->trees())) return false;
      std::erase_if(deletions_,
                    [](Clock::time_point time) { return time < Clock::now() - kDeletionWindow; });
      ApplyRequest request{
          .is_automatic = true,
          .earlier_deletions = is_quiet || is_last ? deletions_.size() : kMaxDeletions};
      const bool has_deletions = std::ranges::any_of(all.changes, is_deletion);
      if (!choose_automatically(sandbox->trees(), std::move(all), request).applied.empty()) {
        const ApplyResult result = sandbox->apply(request);
        batches += result.applied.empty() ? 0 : 1;
        deletions_.insert(deletions_.end(), result.deletions, Clock::now());
      }
      return is_quiet || !has_deletions;
    } catch (const Error& error) {
      debug("cannot apply a batch: {}", error.what());
      if (is_last)
        notify_(fmt::format("warning: the last changes were not applied: {}", error.what()));
      return false;
    }
  }

  size_t batches = 0;

 private:
  // A temporary sandbox without changes is removed when its run ends.
  [[nodiscard]] std::unique_ptr<Sandbox> open() const {
    return Sandbox::open({.name = name_, .may_be_gone = true}, [](const std::string&) {});
  }

  const policy::SandboxName& name_;
  const workspace::Notify& notify_;
  std::vector<Clock::time_point> deletions_;
};

}  // namespace

ApplyResult choose_automatically(std::span<const workspace::StagedTree> trees,
                                 workspace::ChangeSet all, const ApplyRequest& automatic) {
  // If the checkout has moved on, the files belong to a branch that the user does not have there.
  if (all.empty() || !all.apart.empty()) return {};
  const bool holds_checkout = checkout_needs_review(all);
  const std::optional<workspace::PathSet> waiting = files_that_wait(trees, all, holds_checkout);
  if (!waiting) return {};
  const bool holds_deletions = is_mass_deletion(trees.front(), all, automatic.earlier_deletions);
  ApplyRequest request = automatic;
  request.accepts = [&](const workspace::Change& change) {
    return change.git == workspace::GitRole::none && change.conflict == workspace::Conflict::none &&
           change.ignored_part == 0 && !change.is_database && !waiting->contains(change.path) &&
           (change.after.exists() ? !change.before.is_directory() || change.after.is_directory()
                                  : !holds_deletions);
  };
  // Objects alone are not worth a batch, as git writes them ahead of what refers to them.
  const auto is_more_than_objects = [](const workspace::Change& change) {
    return change.git == workspace::GitRole::merged && change.risk.empty();
  };
  request.accepts_ref = std::not_fn(needs_review);
  request.accepts_git = !holds_checkout && (std::ranges::any_of(all.refs, request.accepts_ref) ||
                                            std::ranges::any_of(all.changes, is_more_than_objects));
  ApplyResult result = choose_for_apply(trees, std::move(all), PathFilter({}, ""), request);
  result.deletions = count_deletions(trees.front(), result.applied);
  return result;
}

size_t auto_apply(const policy::SandboxName& name, FdRef run, const workspace::Notify& notify) {
  AutoApplier applier(name, notify);
  applier.follow(run);
  applier.try_batch(true, true);
  return applier.batches;
}

}  // namespace cordon::ops
