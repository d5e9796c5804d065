#include "workspace/git/merge.h"

#include <algorithm>
#include <array>

#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

bool stores_refs(std::string_view inner) {
  return inner == "HEAD" || inner == kPackedRefs || is_within(inner, "refs") ||
         is_within(inner, "reftable");
}

// What has changed in one git directory.
struct Touched {
  PathSet ref_files;
  bool packed = false;
};

class Merger {
 public:
  Merger(const StagedTree& tree, Versions& versions, Survey& survey)
      : tree_(tree),
        versions_(versions),
        survey_(survey),
        layout_(tree),
        host_(tree.host()),
        staged_(tree.reader()) {}

  void merge() {
    std::vector<Change> found = std::exchange(survey_.changes, {});
    for (const Change& change : found) {
      if (change.before.is_directory() && !change.after.is_directory())
        removed_.insert(change.path);
    }
    std::vector<Kept> kept;
    for (Change& change : found) classify(std::move(change), kept);
    if (!touched_.empty()) old_ = load_ref_baseline(tree_.storage());
    for (const auto& [directory, touched] : touched_) find_ref_changes(directory, touched);

    const auto is_significant = [](const Kept& each) {
      return is_merged(each.change) && !each.is_auxiliary;
    };
    const bool has_significant = !survey_.refs.empty() || std::ranges::any_of(kept, is_significant);
    for (Kept& each : kept) {
      const bool ref_stays = !each.log_of.empty() && !deleted_refs_.contains(each.log_of);
      if ((has_significant || !each.is_auxiliary) && !ref_stays)
        survey_.changes.push_back(std::move(each.change));
    }
  }

 private:
  struct Kept {
    Change change;
    bool is_auxiliary = false;  // dropped unless something else in git has changed
    std::string log_of;         // for a deleted reflog, the path of its ref
  };

  void classify(Change change, std::vector<Kept>& kept) {
    const std::optional<GitLocation> location = layout_.locate(change);
    if (!location) return kept.push_back({std::move(change)});
    change.git = GitRole::plain;
    if (removed_.contains(location->directory) && stores_refs(location->inner) &&
        change.before.exists() && change.conflict != Conflict::none)
      change.conflict = Conflict::repository;
    if (!is_shared(location->directory) || location->inner.empty())
      return kept.push_back({std::move(change)});

    change.git = GitRole::merged;
    const std::string& inner = location->inner;
    const bool is_directory = change.before.is_directory() || change.after.is_directory();
    if (is_temporary_git_file(inner) || (!dropped_.empty() && is_within(change.path, dropped_)))
      return;
    if (inner == kPackedRefs) {
      touched_[location->directory].packed = true;
    } else if (inner == "HEAD" || is_within(inner, "refs")) {
      if (is_ref_name(inner) && (change.before.is_file() || change.after.is_file())) {
        touched_[location->directory].ref_files.insert(inner);
      }
    } else if (is_within(inner, "objects") && !inner.ends_with("alternates")) {
      if (change.before.exists()) return;
      change.conflict = Conflict::none;
      change.git = GitRole::object;
      if (!is_directory) new_objects_.insert(change.path);
      kept.push_back({std::move(change), is_directory});
    } else if (is_auxiliary_git_file(inner)) {
      classify_auxiliary(std::move(change), *location, kept);
    } else {
      kept.push_back({std::move(change)});
    }
  }

  void classify_auxiliary(Change change, const GitLocation& location, std::vector<Kept>& kept) {
    // The stash's reflog is the only list of stashes, so it is treated as real data.
    if (location.inner == "logs/refs/stash") return kept.push_back({std::move(change)});
    if (change.before.is_directory()) return;
    if (change.after.is_directory()) {
      if (change.before.exists()) {
        dropped_ = change.path;
        return;
      }
      change.conflict = Conflict::none;
    }
    // Never shrink a reflog, so that the host can still find commits that the sandbox rewrote.
    const bool shrinks = change.after.is_file() && change.after.size < change.before.size &&
                         is_within(location.inner, "logs");
    if (change.conflict != Conflict::none || shrinks) return;
    change.git = GitRole::auxiliary;
    const bool is_deleted_log = !change.after.exists() && is_within(location.inner, "logs");
    std::string log_of =
        is_deleted_log ? join(location.directory, relative_to(location.inner, "logs")) : "";
    kept.push_back({std::move(change), true, std::move(log_of)});
  }

  // Whether the host has this repository and the sandbox has not deleted it.
  bool is_shared(const std::string& directory) {
    const auto [known, is_new] = shared_.try_emplace(directory);
    if (is_new)
      known->second =
          !removed_.contains(directory) && host_.stamp(join(directory, "HEAD")).is_file();
    return known->second;
  }

  void find_ref_changes(const std::string& directory, const Touched& touched) {
    const Refs ours([&](const std::string& name, size_t limit) {
      return tree_.read(join(directory, name), limit);
    });
    const Refs theirs([&](const std::string& name, size_t limit) {
      return host_.read(join(directory, name), limit);
    });
    PathSet names = touched.ref_files;
    for (const Refs* side : {&ours, &theirs}) {
      if (!touched.packed) break;
      for (const auto& [name, value] : side->packed()) {
        // A loose ref overrides packed-refs. Changed loose refs are already in `names`.
        if (!tree_.read(join(directory, name), 4096)) names.insert(name);
      }
    }
    const std::string list = join(directory, kPackedRefs);
    if (touched.packed) survey_.ref_baseline[list] = {};

    for (const std::string& name : names) {
      const std::optional<std::string> after = ours.value_of(name);
      const std::string before = theirs.value_of(name).value_or("");
      if (!after || (name == "HEAD" && after->empty())) continue;
      const std::string path = join(directory, name);
      RefRecord record{before};
      if (const auto known = old_.find(path); known != old_.end() && *after != before) {
        record = known->second;
      } else if (*after != before && old_.contains(list) && !touched.ref_files.contains(name)) {
        record = {};  // the host created this ref after the sandbox rewrote packed-refs
      } else if (*after != before) {
        record.changed_during_run =
            host_changed(path) ||
            (!before.empty() && !host_.stamp(path).exists() && host_changed(list));
      }
      survey_.ref_baseline[path] = record;
      if (*after == before || (*after == record.base && !record.changed_during_run)) continue;
      add_ref_change({.directory = directory, .name = name, .before = before, .after = *after},
                     record);
    }
    check_checkout(directory, ours, theirs);
  }

  // The sandbox's index and work tree are relative to HEAD, so it is a conflict if the host's
  // checkout has changed.
  void check_checkout(const std::string& directory, const Refs& ours, const Refs& theirs) {
    const std::string head = theirs.value_of("HEAD").value_or("");
    const std::string branch = head.starts_with("ref: ") ? head.substr(5) : "HEAD";
    const std::string now = head + "\n" + theirs.value_of(branch).value_or("");
    const std::optional<std::string> our_head = ours.value_of("HEAD");
    const std::string key = join(directory, "HEAD^{}");
    const auto known = old_.find(key);
    const RefRecord then =
        known != old_.end() ? known->second : RefRecord{now, host_changed(join(directory, "HEAD"))};
    const std::string old_head = then.base.substr(0, then.base.find('\n'));
    const auto is_here = [&](const RefChange& ref) { return ref.directory == directory; };
    const bool head_moves = std::ranges::any_of(
        survey_.refs, [&](const RefChange& ref) { return is_here(ref) && ref.name == "HEAD"; });
    for (RefChange& ref : survey_.refs) {
      if (!is_here(ref)) continue;
      survey_.ref_baseline[key] = then;
      ref.is_checked_out =
          ref.name == "HEAD" || ref.name == branch || "ref: " + ref.name == our_head;
      const bool goes_with_head = ref.name == branch || "ref: " + ref.name == old_head ||
                                  (then.changed_during_run && is_within(ref.name, "refs/heads"));
      const bool has_switched = old_head != head && our_head != head;
      const bool clashes = ref.name == "HEAD"
                               ? then.base != now
                               : (goes_with_head && (then.changed_during_run || has_switched)) ||
                                     (ref.name == branch && ref.after.empty() && !head_moves);
      if (clashes && ref.conflict == Conflict::none) ref.conflict = Conflict::checkout;
    }
  }

  void add_ref_change(RefChange ref, const RefRecord& record) {
    if (record.changed_during_run) {
      ref.conflict = Conflict::changed_during_run;
    } else if (ref.before != record.base) {
      ref.conflict = ref.before.empty()
                         ? Conflict::deleted
                         : (record.base.empty() ? Conflict::added : Conflict::changed);
    }
    NewHistory history =
        trace_new_history(staged_, object_directory_of(ref.directory), ref.after,
                          [this](const std::string& path) { return new_objects_.contains(path); });
    ref.commits = history.commits;
    ref.depends_on = std::move(history.depends_on);
    if (ref.after.empty()) deleted_refs_.insert(join(ref.directory, ref.name));
    survey_.refs.push_back(std::move(ref));
  }

  // Whether the host's file may have changed since the sandbox read it.
  bool host_changed(const std::string& path) {
    const ManifestEntry entry = tree_.manifest().at(path);
    return entry.has(ManifestEntry::changed_during_run) ||
           !versions_.host_is_at_base(path, entry, host_.stamp(path));
  }

  const StagedTree& tree_;
  Versions& versions_;
  Survey& survey_;
  GitLayout layout_;
  TreeReader host_;
  TreeReader staged_;
  RefBaseline old_;
  PathSet removed_;
  PathSet new_objects_;
  PathSet deleted_refs_;
  std::string dropped_;  // a directory that is dropped along with its contents
  std::map<std::string, bool> shared_;
  std::map<std::string, Touched> touched_;
};

}  // namespace

void merge_git(const StagedTree& tree, Versions& versions, Survey& survey) {
  Merger(tree, versions, survey).merge();
}

}  // namespace cordon::workspace
