#include "workspace/file_merge.h"

#include <algorithm>

#include "base/text.h"
#include "workspace/bases.h"
#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"
#include "workspace/git/tree_merge.h"
#include "workspace/patch.h"
#include "workspace/refresh.h"

namespace cordon::workspace {
namespace {

// The new files that are examined as the targets of renames, on each side.
constexpr size_t kMaxRenameTargets = 5000;
constexpr uint64_t kMaxRenameTargetBytes = 64 << 20;

bool is_leaf(const Stamp& stamp) { return stamp.is_file() || stamp.is_link(); }

struct Blob {
  uint32_t mode = 0;
  std::string text;
};
using Blobs = std::map<std::string, Blob, PathOrder>;

std::string_view git_mode_of(uint32_t mode) {
  if (S_ISLNK(mode)) return "120000";
  return (mode & S_IXUSR) != 0 ? "100755" : "100644";
}

bool is_same_blob(const Blob& one, const Blob& other) {
  return one.text == other.text && git_mode_of(one.mode) == git_mode_of(other.mode);
}

// In git-fast-import(1)'s format.
std::string commit_command(const char* branch, const char* parent, const Blobs& blobs) {
  std::string text = fmt::format(
      "commit refs/heads/{}\ncommitter Cordon <cordon@localhost> 0 +0000\ndata 0\n{}deleteall\n",
      branch, parent != nullptr ? fmt::format("from refs/heads/{}\n", parent) : "");
  for (const auto& [path, blob] : blobs) {
    text += fmt::format("M {} inline {}\ndata {}\n{}\n", git_mode_of(blob.mode), quote_path(path),
                        blob.text.size(), blob.text);
  }
  return text;
}

Blobs read_tree(const ScratchRepository& git, const std::string& tree) {
  const std::string listing = git.run({"ls-tree", "-r", "-z", tree});
  std::vector<std::string> ids;
  std::vector<std::pair<std::string, uint32_t>> entries;
  for (const std::string_view line : split(listing, '\0')) {
    const size_t tab = line.find('\t');
    const std::vector<std::string_view> words = split(line.substr(0, tab), ' ');
    ids.emplace_back(words.at(2));
    entries.emplace_back(line.substr(tab + 1), parse_number<uint32_t>(words.at(0), 8).value_or(0));
  }
  std::vector<std::optional<std::string>> texts = git.read_objects(ids);
  Blobs blobs;
  for (size_t index = 0; index < ids.size(); ++index)
    blobs[entries[index].first] = {entries[index].second, std::move(texts[index]).value_or("")};
  return blobs;
}

class FileMerger {
 public:
  FileMerger(Versions& versions, const SurveyOptions& options, Survey& survey)
      : versions_(versions), options_(options), survey_(survey) {}

  void run() {
    find_contested();
    if (contested_.empty()) return;
    try {
      add_rename_targets();
      merge();
    } catch (const GitFailure& failure) {
      survey_.git_failure = failure.what();
      return;
    }
    for (Change* change : contested_) conclude(*change);
    std::erase_if(survey_.changes,
                  [this](const Change& change) { return contained_.contains(change.path); });
  }

 private:
  [[nodiscard]] const PartialVersion* partial_version(const Change& change) const {
    const auto found = options_.partial.find(tree_.shown_path(change.path));
    return found != options_.partial.end() && found->second.of == change.after ? &found->second
                                                                               : nullptr;
  }

  [[nodiscard]] bool is_mergeable(const Change& change) const {
    const Stamp base = manifest_.at(change.path).base;
    const auto fits = [](const Stamp& stamp) {
      return !stamp.exists() || (is_leaf(stamp) && stamp.size <= kMaxMergedBytes);
    };
    const std::string shown = tree_.shown_path(change.path);
    return fits(change.before) && fits(change.after) && fits(base) &&
           (!git_directory_around(shown) || shown.ends_with("/info/exclude"));
  }

  void find_contested() {
    std::vector<Change*> found;
    std::vector<std::string> paths;
    for (Change& change : survey_.changes) {
      const bool is_contested = change.conflict == Conflict::changed ||
                                change.conflict == Conflict::deleted ||
                                change.conflict == Conflict::added;
      if ((!is_contested && partial_version(change) == nullptr) || !is_mergeable(change) ||
          (!versions_.screen.tracked.has(change.path) && is_in_ignored_directory(change.path)))
        continue;
      found.push_back(&change);
      if (is_contested && change.conflict != Conflict::added) paths.push_back(change.path);
    }
    std::map<std::string, std::string> bases = read_bases(versions_, paths);
    for (Change* change : found) {
      const std::optional<std::string> host = versions_.screened_host_text(change->path);
      if (change->conflict == Conflict::none && host) bases[change->path] = *host;
      const auto base = bases.find(change->path);
      const Stamp base_stamp = manifest_.at(change->path).base;
      if ((base_stamp.exists() && base == bases.end()) || (change->before.exists() && !host))
        continue;
      if (base != bases.end()) base_[change->path] = {base_stamp.mode, base->second};
      if (host) host_[change->path] = {change->before.mode, *host};
      add_own_version(*change);
    }
  }

  void add_own_version(Change& change) {
    contested_.push_back(&change);
    if (!change.after.exists()) return;
    const PartialVersion* partial = partial_version(change);
    // A new mode is no part of any hunk.
    const Stamp base = manifest_.at(change.path).base;
    own_[change.path] =
        partial != nullptr
            ? Blob{base.is_file() ? base.mode : change.after.mode, partial->text}
            : Blob{change.after.mode, read_all(versions_.staged().open(change.path))};
  }

  bool is_in_ignored_directory(const std::string& path) {
    const size_t part = ignore_.ignored_part(path, false);
    return part != 0 && part < path.size();
  }

  // A file with secrets is never followed, as its placeholders depend on its path.
  bool may_be_rename_target(const std::string& path, const Stamp& stamp) {
    if (!stamp.is_file() || stamp.size > kMaxMergedBytes || git_directory_around(path) ||
        versions_.screen.is_suspect(path) || ignore_.ignored_part(path, false) != 0 ||
        targets_ >= kMaxRenameTargets || target_bytes_ >= kMaxRenameTargetBytes)
      return false;
    ++targets_;
    target_bytes_ += stamp.size;
    return true;
  }

  void add_rename_targets() {
    const auto is_gone_from = [this](const Blobs& side) {
      return std::ranges::any_of(base_, [&](const auto& each) {
        return !side.contains(each.first) && !versions_.screen.is_suspect(each.first);
      });
    };
    if (tree_.is_git_directory()) return;
    if (is_gone_from(own_)) {
      for (Change& change : survey_.changes) {
        if (change.conflict == Conflict::none && !change.before.exists() &&
            !own_.contains(change.path) && may_be_rename_target(change.path, change.after))
          add_own_version(change);
      }
    }
    targets_ = target_bytes_ = 0;
    if (is_gone_from(host_)) add_new_host_files();
  }

  // Those that have reached the sandbox are marked, and a scan finds the others.
  void add_new_host_files() {
    const auto add = [this](const std::string& path, const ManifestEntry& entry) {
      const Stamp stamp = versions_.host().stamp(path);
      if (entry.has(ManifestEntry::changed) || !may_be_rename_target(path, stamp)) return;
      if (auto text = versions_.screened_host_text(path))
        host_[path] = {stamp.mode, std::move(*text)};
    };
    manifest_.for_each_with(ManifestEntry::rename_target, add);
    const auto is_pruned = [this](const std::string& path) {
      return base_name(path) == ".git" || is_not_followed(tree_, versions_.screen, path);
    };
    for (const Sighting& found :
         scan_tree(manifest_, {Side::host, tree_.host(), nullptr, true, is_pruned}).differences) {
      if (const ManifestEntry entry = manifest_.at(found.path); !entry.base.exists())
        add(found.path, entry);
    }
  }

  void merge() {
    const auto is_same = [](const auto& one, const auto& other) {
      return one.first == other.first && is_same_blob(one.second, other.second);
    };
    if (std::ranges::equal(base_, host_, is_same)) return static_cast<void>(merged_ = own_);
    const ScratchRepository git(versions_.git_place());
    use_attributes_of(git, versions_.host(), "");
    git.run({"fast-import", "--quiet"}, commit_command("base", nullptr, base_) +
                                            commit_command("host", "base", host_) +
                                            commit_command("sandbox", "base", own_));
    const TreeMerge result = merge_commits(git, std::string(trim(git.read("refs/heads/host"))),
                                           std::string(trim(git.read("refs/heads/sandbox"))));
    conflicts_ = result.conflicts;
    merged_ = read_tree(git, result.tree);
    find_renames(git, "host", moved_by_host_);
    find_renames(git, "sandbox", moved_by_sandbox_);
  }

  void find_renames(const ScratchRepository& git, const char* side,
                    std::map<std::string, std::string>& renames) const {
    const Blobs& blobs = &renames == &moved_by_host_ ? host_ : own_;
    if (std::ranges::all_of(base_, [&](const auto& each) { return blobs.contains(each.first); }))
      return;
    const std::string listing = git.run(
        {"diff-tree", "-r", "-z", "-M", "-l0", "--name-status", "--diff-filter=R", "base", side});
    const std::vector<std::string_view> fields = split(listing, '\0');
    for (size_t at = 0; at + 2 < fields.size(); at += 3)
      renames.emplace(fields[at + 1], fields[at + 2]);
  }

  // Git knows only the execute bit, so the other bits come from the side that has changed the mode.
  [[nodiscard]] uint32_t mode_for(const Change& change, const std::string& source,
                                  const Stamp& on_host, const Blob& merged) const {
    const auto base = base_.find(source);
    const uint32_t own = own_.at(change.path).mode;
    const bool takes_own = !on_host.exists() || base == base_.end() || base->second.mode != own;
    const uint32_t mode = takes_own ? own : on_host.mode;
    return git_mode_of(mode) == git_mode_of(merged.mode) ? mode : merged.mode;
  }

  [[nodiscard]] std::string source_of(const std::string& path) const {
    const auto found = std::ranges::find(moved_by_sandbox_, path,
                                         &std::pair<const std::string, std::string>::second);
    return found != moved_by_sandbox_.end() ? found->first : path;
  }

  void conclude(Change& change) {
    const std::string source = source_of(change.path);
    const bool is_partial = partial_version(change) != nullptr;
    if (change.conflict == Conflict::none && source == change.path && !is_partial) return;
    Merge merge;
    if (const auto base = base_.find(change.path); base != base_.end()) {
      merge.base_mode = base->second.mode;
      merge.base = base->second.text;
    }
    if (is_partial) merge.partial = own_.at(change.path).text;
    const auto moved = moved_by_host_.find(change.path);
    const std::string& target = moved != moved_by_host_.end() ? moved->second : change.path;
    if (const auto renamed = moved_by_sandbox_.find(change.path);
        renamed != moved_by_sandbox_.end()) {
      merge.partner = renamed->second;
      if (!conflicts_.contains(change.path)) change.conflict = Conflict::none;
    } else if (const auto result = merged_.find(target);
               result != merged_.end() && change.after.exists()) {
      if (source != change.path) merge.partner = source;
      add_result(change, source, target, result->second, merge);
    }
    change.merge = std::make_shared<const Merge>(std::move(merge));
  }

  void add_result(Change& change, const std::string& source, const std::string& target,
                  const Blob& result, Merge& merge) {
    const bool is_clean = !conflicts_.contains(target) && !conflicts_.contains(source);
    if (!is_clean) {
      if (change.conflict == Conflict::none) change.conflict = Conflict::changed;
      merge.lines = lines_in_conflict(result.text);
      if (merge.lines.empty() || !S_ISREG(result.mode)) return;
    }
    const Stamp on_host = versions_.host().stamp(target);
    const auto hosts = host_.find(target);
    merge.mode = mode_for(change, source,
                          source == change.path ? on_host : versions_.host().stamp(source), result);
    merge.text = result.text;
    if (target != change.path) {
      merge.moved_to = target;
      merge.moved_version = on_host;
    }
    if (!is_clean) return;
    change.conflict = Conflict::none;
    if (!merge.partial && hosts != host_.end() && hosts->second.text == result.text &&
        on_host.mode == merge.mode) {
      manifest_.set(change.path, versions_.with_own_version_as_base(change.path));
      contained_.insert(change.path);
    }
  }

  Versions& versions_;
  const SurveyOptions& options_;
  Survey& survey_;
  const StagedTree& tree_ = versions_.tree();
  Manifest& manifest_ = tree_.manifest();
  GitIgnore ignore_{tree_.host()};
  std::vector<Change*> contested_;
  size_t targets_ = 0;
  uint64_t target_bytes_ = 0;
  Blobs base_;
  Blobs host_;
  Blobs own_;
  Blobs merged_;
  PathSet conflicts_;
  PathSet contained_;
  std::map<std::string, std::string> moved_by_host_;
  std::map<std::string, std::string> moved_by_sandbox_;
};

}  // namespace

void merge_files(Versions& versions, const SurveyOptions& options, Survey& survey) {
  FileMerger(versions, options, survey).run();
}

}  // namespace cordon::workspace
