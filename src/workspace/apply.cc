#include "workspace/apply.h"

#include <algorithm>

#include "base/error.h"
#include "workspace/build_times.h"
#include "workspace/databases.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_steps.h"
#include "workspace/new_bases.h"

namespace cordon::workspace {
namespace {

bool is_moved(const Change& change) {
  return change.merge && change.content && !change.merge->moved_to.empty();
}

// A directory is not made if all of its files go where the host has moved them.
void follow_moves(std::vector<Change>& changes) {
  std::vector<Change> moved;
  for (size_t index = changes.size(); index-- > 0;) {
    Change& change = changes[index];
    const auto inside =
        std::span(changes).subspan(index + 1, end_of_subtree(changes, index) - index - 1);
    if (is_moved(change)) {
      moved.push_back(change);
      moved.back().path = change.merge->moved_to;
      moved.back().before = change.merge->moved_version;
      change.after = {};
    } else if (!change.before.exists() && !inside.empty() &&
               std::ranges::none_of(inside,
                                    [](const Change& each) { return each.after.exists(); })) {
      change.after = {};
    }
  }
  std::erase_if(changes,
                [](const Change& each) { return !each.before.exists() && !each.after.exists(); });
  std::ranges::move(moved, std::back_inserter(changes));
}

class Applier {
 public:
  Applier(std::span<const StagedTree> trees, const ChangeSet& chosen, const ApplyJob& job)
      : trees_(trees), chosen_(chosen), job_(job) {
    journal_ = {.sandbox = job.sandbox, .refs = chosen.refs, .summary = job.summary};
    for (const StagedTree& tree : trees) {
      journal_.roots.push_back(tree.host_path());
      host_.emplace_back(tree.host());
      staged_.push_back(tree.reader());
    }
    ref_host_ = {trees.front().git_place(), journal_.roots, host_,
                 [this](ScratchRepository& git, const RefChange& ref) {
                   git.add_objects(chosen_.changes, staged_[ref.tree],
                                   common_directory_of(ref.directory));
                 }};
  }

  std::vector<std::string> run(Ledger& ledger) {
    std::optional<NewBases> bases;
    if (!job_.keeps_staged) bases.emplace(trees_, chosen_, job_.git_state_except);
    if (!chosen_.empty()) write(ledger);
    if (!bases) return skipped_;
    const PathSet skipped(skipped_.begin(), skipped_.end());
    for (size_t index = 0; index < changes_.size(); ++index) {
      if (!is_within_any(shown_path(changes_[index]), skipped))
        bases->note_placed(changes_[index], builder_->built(index));
    }
    bases->commit(skipped);
    for (const std::string& path : job_.kept_directories) trees_.front().manifest().forget(path);
    return skipped_;
  }

 private:
  void write(Ledger& ledger) {
    Versions versions(trees_.front(), trees_.front());
    const std::vector<std::string> sources = find_outdating_sources(versions, chosen_.changes);
    changes_ = chosen_.changes;
    if (!chosen_.refs.empty() || std::ranges::any_of(changes_, is_moved)) {
      own_changes_ = chosen_.changes;
      follow_moves(own_changes_);
      std::ranges::move(plan_ref_files(chosen_.refs, ref_host_, true, journal_.locks),
                        std::back_inserter(own_changes_));
      sort_changes(own_changes_);
      changes_ = own_changes_;
    }
    StepBuilder& builder = builder_.emplace(journal_, changes_, host_, trees_);
    make_parents_writable(journal_);
    ledger.run(journal_, [&](FdRef directory) {
      return TransactionWork{
          .build = std::bind_front(&StepBuilder::build, &builder),
          .complete = [this, directory] { complete(directory); },
          .verify = [this] { verify(); },
          .on_skipped =
              [&](size_t step) {
                skipped_.push_back(shown_path(changes_[builder.first_change(step)]));
              }};
    });
    touch_files(trees_.front().host(), sources);
  }

  void complete(FdRef directory) {
    builder_->complete(job_.progress);
    for (const RefChange& ref : chosen_.refs) check_objects_exist(ref);
    job_.on_read();
    for (size_t index = 0; index < changes_.size(); ++index) {
      if (changes_[index].git == GitRole::object && changes_[index].after.is_file())
        check_object(index);
    }
    save_snapshots(directory, journal_.steps.size(),
                   std::bind_front(&StepBuilder::snapshot, &*builder_));
  }

  // The copy is checked, as the workload can still change the original.
  void check_object(size_t index) {
    const std::string& path = changes_[index].path;
    if (is_intact(builder_->open_built(index), path) &&
        (!path.ends_with(".idx") || is_index_of_its_pack(index)))
      return;
    fail(
        "the git object {} is damaged or forged, so nothing was written; name the paths to apply "
        "without the commits",
        path);
  }

  // Git believes the ids in a pack's index, so a forged one could replace the host's own objects.
  bool is_index_of_its_pack(size_t index) {
    const Change& change = changes_[index];
    const std::string pack = change.path.substr(0, change.path.size() - 3) + "pack";
    const auto rest = changes_.subspan(index, std::min<size_t>(4, changes_.size() - index));
    const auto built = std::ranges::find(rest, pack, &Change::path);
    if (built == rest.end() && !host_[change.tree].stamp(pack).is_file()) return false;
    const std::string common(parent_of(parent_of(parent_of(pack))));
    const ScratchRepository git(ref_host_.place,
                                {git_format_of(host_[change.tree], common).hash_bytes});
    const auto add = [&](FdRef from, const char* name) {
      copy_bytes(from, open_file(git.directory(), join("work", name), O_WRONLY | O_CREAT, 0600),
                 pack);
    };
    add(builder_->open_built(index), "new.idx");
    add(built != rest.end() ? builder_->open_built(index + (built - rest.begin()))
                            : host_[change.tree].open(pack),
        "new.pack");
    return git.attempt({"verify-pack", "new.idx"}).status == 0;
  }

  // The host may have pruned objects that the sandbox's commits depend on.
  void check_objects_exist(const RefChange& ref) {
    const std::string objects = object_directory_of(ref.directory);
    if (has_objects_elsewhere(host_[ref.tree], objects)) return;
    for (const std::string& id : ref.depends_on) {
      if (has_object(host_[ref.tree], objects, id) || has_object(staged_[ref.tree], objects, id))
        continue;
      fail(
          "{} needs the git object {}, which is missing, so nothing was written; name the paths to "
          "apply without the commits",
          ref.name, id);
    }
  }

  // The transaction checks only each step's own path.
  void verify() {
    verify_refs(chosen_.refs, ref_host_);
    builder_->verify_contents();
    for (const Change& change : changes_) {
      if (change.is_database && is_open_database(host_[change.tree], change.path))
        throw HostChanged(change.path);
    }
  }

  std::span<const StagedTree> trees_;
  const ChangeSet& chosen_;
  const ApplyJob& job_;
  Journal journal_;
  std::vector<TreeReader> host_;
  std::vector<TreeReader> staged_;
  RefHost ref_host_;
  std::vector<Change> own_changes_;
  std::span<const Change> changes_;  // as they are written
  std::optional<StepBuilder> builder_;
  std::vector<std::string> skipped_;
};

}  // namespace

std::vector<std::string> apply_changes(Ledger& ledger, std::span<const StagedTree> trees,
                                       const ChangeSet& chosen, const ApplyJob& job) {
  return Applier(trees, chosen, job).run(ledger);
}

}  // namespace cordon::workspace
