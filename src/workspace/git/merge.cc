#include "workspace/git/merge.h"

#include <algorithm>

#include "workspace/git/checkouts.h"
#include "workspace/git/common_base.h"
#include "workspace/git/history.h"
#include "workspace/git/index_merge.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_changes.h"
#include "workspace/git/settings_merge.h"

namespace cordon::workspace {
namespace {

class Merger {
 public:
  Merger(Versions& versions, const SurveyOptions& options, Survey& survey)
      : versions_(versions), options_(options), survey_(survey) {}

  void merge() {
    std::vector<Change>& changes = survey_.changes;
    for (const Change& change : changes) {
      if (change.before.is_directory() && !change.after.is_directory())
        removed_.insert(change.path);
    }
    // Git's files are few, so they are taken out, and the others stay where they are.
    std::erase_if(changes, [this](Change& change) { return take(change); });
    std::vector<Change> generated;
    for (auto& [common, part] : parts_) merge_repository(common, part, generated);

    const auto is_significant = [](const Kept& each) {
      return is_merged(each.change) && !each.is_auxiliary;
    };
    const bool has_significant =
        !survey_.refs.empty() || std::ranges::any_of(kept_, is_significant);
    for (Kept& each : kept_) {
      const bool ref_stays = !each.log_of.empty() && !deleted_refs_.contains(each.log_of);
      if ((has_significant || !each.is_auxiliary) && !ref_stays &&
          !dropped_files_.contains(each.change.path))
        changes.push_back(std::move(each.change));
    }
    if (has_significant) std::ranges::move(generated, std::back_inserter(changes));
    sort_changes(changes);
  }

 private:
  // What has changed in one repository.
  struct Part {
    std::map<std::string, TouchedRefs> touched;  // by git directory
    std::vector<Change> objects;
    std::vector<Change> tables;
    std::vector<size_t> files;  // indices into `kept_` of those that are merged by their entries
  };

  struct Kept {
    Change change;
    bool is_auxiliary = false;  // dropped unless something else in git has changed
    std::string log_of;         // for a deleted reflog, the path of its ref
  };

  // Returns whether the change is to a repository that the host has too.
  bool take(Change& change) {
    const std::optional<GitLocation> location = layout_.locate(change);
    if (!location) return false;
    change.git = GitRole::plain;
    if (removed_.contains(location->directory) && stores_refs(location->inner) &&
        change.before.exists() && change.conflict != Conflict::none)
      change.conflict = Conflict::repository;
    if (!is_shared(location->directory) || location->inner.empty())
      return !change.before.exists() && !change.after.exists();
    change.git = GitRole::merged;
    if (!is_temporary_git_file(location->inner) &&
        (dropped_.empty() || !is_within(change.path, dropped_)))
      classify(std::move(change), *location);
    return true;
  }

  void classify(Change change, const GitLocation& location) {
    const std::string& inner = location.inner;
    Part& part = parts_[common_directory_of(location.directory)];
    const bool is_directory = change.before.is_directory() || change.after.is_directory();
    if (inner == kPackedRefs || is_within(inner, "reftable")) {
      part.touched[location.directory].has_list = true;
      if (inner != kPackedRefs && (change.before.exists() || change.after.exists()))
        part.tables.push_back(std::move(change));
    } else if (stores_refs(inner) || inner == kStashLog) {
      const std::string name = inner == kStashLog ? kStashRef : inner;
      if (is_ref_name(name) && (!is_directory || change.before.is_file() || change.after.is_file()))
        part.touched[location.directory].names.insert(name);
    } else if ((is_within(inner, "objects") && !inner.ends_with("alternates")) ||
               is_within(inner, "lfs/objects") || inner == "lfs") {
      if (change.before.exists() || !change.after.exists()) return;
      change.conflict = Conflict::none;
      change.git = GitRole::object;
      if (!is_directory) new_objects_.insert(change.path);
      part.objects.push_back(change);
      kept_.push_back({std::move(change), is_directory});
    } else if (is_auxiliary_git_file(inner)) {
      classify_auxiliary(std::move(change), location);
    } else {
      if (inner == "index" || inner == "config" || inner == "shallow")
        part.files.push_back(kept_.size());
      kept_.push_back({std::move(change)});
    }
  }

  void classify_auxiliary(Change change, const GitLocation& location) {
    if (!change.before.exists() && !change.after.exists()) return;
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
    kept_.push_back({std::move(change), true, std::move(log_of)});
  }

  // Whether the host has this repository and the sandbox has not deleted it.
  bool is_shared(const std::string& directory) {
    const auto [known, is_new] = shared_.try_emplace(directory);
    if (is_new)
      known->second = !removed_.contains(directory) &&
                      versions_.host().stamp(join(directory, "HEAD")).is_file();
    return known->second;
  }

  // What git cannot merge stays a conflict.
  bool try_git(const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const GitFailure& failure) {
      survey_.git_failure = failure.what();
      return false;
    }
  }

  void merge_repository(const std::string& common, Part& part, std::vector<Change>& generated) {
    if (part.touched.empty() && part.files.empty()) return;
    Repository repository(versions_, common, part.objects);
    if (!part.touched.empty()) try_git([&] { survey_.is_outdated |= align_bases(repository); });
    std::vector<RefChange> refs;
    const size_t first_apart = survey_.apart.size();
    const bool has_refs = try_git([&] {
      for (const auto& [directory, touched] : part.touched)
        find_ref_changes(repository, directory, touched, new_objects_, refs);
      for (RefChange& ref : refs) try_git([&] { resolve_history(repository, ref); });
      check_checkouts(repository, options_, refs, survey_.apart);
    });
    // Tables that cannot be read as refs stay changes, which keeps all of git's files staged.
    if (!has_refs || !repository.is_reftable()) {
      for (Change& table : part.tables) kept_.push_back({std::move(table)});
    }
    if (!has_refs) refs.clear();
    try_git([&] { mark_commits_of_masked_files(repository, refs); });
    for (const size_t index : part.files) {
      Change& change = kept_[index].change;
      const bool is_apart =
          std::ranges::count(std::span(survey_.apart).subspan(first_apart), parent_of(change.path),
                             &ApartCheckout::directory) > 0;
      try_git([&] { merge_file(repository, change, is_apart); });
    }
    for (RefChange& ref : refs) add_ref(std::move(ref));
    repository.add_new_objects(generated);
  }

  void merge_file(Repository& repository, Change& change, bool is_apart) {
    const std::string_view name = base_name(change.path);
    if (name == "shallow") return merge_shallow(repository, change);
    if (!change.after.is_file()) return;
    name == "index" ? merge_index(repository, change, !is_apart) : merge_config(repository, change);
    if (change.is_harmless && !change.merge->harmless) {
      versions_.tree().manifest().set(change.path, versions_.with_own_version_as_base(change.path));
      dropped_files_.insert(change.path);
    }
  }

  // The sandbox's own reflog does not describe a ref that gets another value than its own.
  void add_ref(RefChange ref) {
    if (ref.after != ref.own) {
      dropped_files_.insert(join(join(ref.directory, "logs"), ref.name));
      if (ref.checked_out_in) dropped_files_.insert(join(*ref.checked_out_in, "logs/HEAD"));
    }
    if (ref.after == ref.before && ref.name != kStashRef) return;
    if (ref.after.empty()) deleted_refs_.insert(join(ref.directory, ref.name));
    survey_.refs.push_back(std::move(ref));
  }

  Versions& versions_;
  const SurveyOptions& options_;
  Survey& survey_;
  GitLayout layout_{versions_.tree()};
  std::vector<Kept> kept_;
  std::map<std::string, Part> parts_;  // by the repository's common directory
  PathSet removed_;
  PathSet new_objects_;
  PathSet deleted_refs_;
  PathSet dropped_files_;
  std::string dropped_;  // a directory that is dropped along with its contents
  std::map<std::string, bool> shared_;
};

}  // namespace

void merge_git(Versions& versions, const SurveyOptions& options, Survey& survey) {
  Merger(versions, options, survey).merge();
}

}  // namespace cordon::workspace
