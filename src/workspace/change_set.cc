#include "workspace/change_set.h"

#include <algorithm>

#include "base/text.h"
#include "sys/resolve.h"
#include "workspace/base_store.h"
#include "workspace/git/ignore.h"
#include "workspace/git/index.h"
#include "workspace/git/layout.h"
#include "workspace/risk.h"

namespace cordon::workspace {
namespace {

constexpr std::string_view kHiddenInIndex =
    "git's index, and so maybe a commit, has a change to a hidden file";

class RiskClassifier {
 public:
  RiskClassifier(const StagedTree& tree, const StagedTree& workspace,
                 std::span<const Change> changes)
      : tree_(tree),
        workspace_(workspace),
        changes_(changes),
        layout_(tree),
        host_(tree.host()),
        staged_(tree.reader()) {}

  void mark(Change& change) {
    if (change.is_harmless) return;
    const std::optional<GitLocation> location = layout_.locate(change);
    const std::string_view risk =
        location ? risk_in_git(change, *location) : risk_in_work_tree(change);
    if (!risk.empty()) change.risk = risk;
    if (!location && has_repository_ && change.risk.empty())
      change.ignored_part = ignored_part(change);
    if (location || !has_repository_ || change.conflict == Conflict::none ||
        change.conflict == Conflict::masked)
      return;
    const size_t part = ignore_.ignored_part(
        change.path, (change.after.exists() ? change.after : change.before).is_directory());
    if (part != 0 && !is_tracked(change.path)) change.output_part = part;
  }

 private:
  [[nodiscard]] const Change* find(std::string_view path) const {
    const auto found = std::ranges::lower_bound(changes_, path, PathOrder(), &Change::path);
    return found != changes_.end() && found->path == path ? &*found : nullptr;
  }

  // Only obvious build output counts as ignored. Deletions and conflicts never do, nor does an edit
  // to a file that is ignored by its own name (such as ".env") or tracked despite an ignore rule.
  size_t ignored_part(const Change& change) {
    const bool is_edit = change.before.is_file() && change.after.is_file() && change.after.size > 0;
    if ((change.before.exists() && !is_edit) || change.conflict != Conflict::none) return 0;
    const size_t part = ignore_.ignored_part(change.path, change.after.is_directory());
    return is_edit && part != 0 && (part == change.path.size() || is_tracked(change.path)) ? 0
                                                                                           : part;
  }

  // The index is checked as a proxy for the commits, which can contain changes that the work tree
  // does not show.
  std::string_view risk_of_index(const Change& change) {
    const std::optional<GitIndex> ours =
        GitIndex::parse((change.merge ? change.merge->text : change.content).value_or(""));
    if (!ours) return "it is not a valid git index";
    const auto parse = [](const std::optional<std::string>& bytes) {
      return GitIndex::parse(bytes.value_or("")).value_or(GitIndex());
    };
    // The sandbox's index lacks what the host has staged since.
    const bool is_stale = change.conflict != Conflict::none || change.merge;
    const std::optional<std::string> base =
        is_stale ? read_base_index(tree_, change.path) : std::nullopt;
    const GitIndex theirs = parse(base ? base : host_.read(change.path, kMaxIndexBytes));
    const std::string top =
        work_tree_of_index(tree_, change.path, workspace_.host_path()).value_or("");
    for (const GitIndex::Entry& entry : theirs.entries) {
      if (is_within_any(join(top, entry.path), hidden_) && !ours->has(entry)) return kHiddenInIndex;
    }
    for (const GitIndex::Entry& entry : ours->entries) {
      if (theirs.has(entry)) continue;
      const std::string path = join(top, entry.path);
      const ManifestEntry known = workspace_.manifest().at(path);
      if (is_within_any(path, hidden_)) return kHiddenInIndex;
      if (known.has(ManifestEntry::masked))
        return "git's index, and so maybe a commit, has a file with masked secrets";
      if (S_ISDIR(entry.mode()) || (entry.skips_work_tree() && !known.staged.exists()))
        return "git's index, and so maybe a commit, changes files outside the sparse checkout";
      if (!risk_of_path(entry.path).empty() && !known.has(ManifestEntry::changed))
        return "git's index, and so maybe a commit, has a risky file";
    }
    return {};
  }

  // Also true if the index is unreadable or split, as the answer is then unknown.
  bool is_tracked(const std::string& path) {
    if (!has_read_index_)
      index_ = GitIndex::parse(host_.read(".git/index", kMaxIndexBytes).value_or(""));
    has_read_index_ = true;
    return !index_ || index_->is_split() ||
           std::ranges::binary_search(index_->entries, path, {}, &GitIndex::Entry::path);
  }

  std::string_view risk_in_git(const Change& change, const GitLocation& location) {
    const Change* whole = find(location.directory);
    if (whole != nullptr && whole->before.is_directory() && !whole->after.is_directory()) {
      return "it deletes a git repository";
    }
    if (change.after.is_link()) return "a symlink among git's own files";
    if (change.after.is_file() && parent_of(change.path) != location.directory &&
        completes_a_repository(change.path))
      return kNewRepository;
    if (is_merged(change) && location.inner == "index" && change.after.is_file())
      return risk_of_index(change);
    if (is_merged(change) && location.inner == "shallow") return "it cuts git's history short";
    if (is_merged(change) && location.inner == "info/exclude") return "it hides files from git";
    if (!change.before.is_file() && !change.before.is_link() && !change.after.is_file()) return {};
    return risk_in_git_directory(location.inner);
  }

  std::string_view risk_in_work_tree(const Change& change) {
    if (!change.after.exists())
      return base_name(change.path) == "cordon.toml" ? risk_of_path(change.path) : "";
    if (const std::string_view risk = risk_of_path(change.path); !risk.empty()) return risk;
    if (completes_a_repository(change.path)) return kNewRepository;
    if (!change.after.is_link() || is_interpreter_of_venv(change.path)) return {};
    const auto future_link = [this](const std::string& path) -> std::optional<std::string> {
      TreeReader& tree = find(path) != nullptr ? staged_ : host_;
      if (!tree.stamp(path).is_link()) return std::nullopt;
      return read_all(tree.open(path));
    };
    return leads_outside(change.path, tree_.host_path(), future_link) ? kLinksOutside : "";
  }

  // A Python venv links to the interpreter that made it, which is no secret and is never written.
  bool is_interpreter_of_venv(const std::string& path) {
    constexpr int kMaxLinks = 4;
    const auto is_python = [](std::string_view each) {
      return base_name(each).starts_with("python") || base_name(each).starts_with("pypy");
    };
    const std::string_view directory = parent_of(path);
    if (base_name(directory) != "bin" ||
        !staged_.stamp(join(parent_of(directory), "pyvenv.cfg")).is_file())
      return false;
    std::string target(base_name(path));
    for (int links = 0; links < kMaxLinks && target.find('/') == std::string::npos; ++links) {
      if (!staged_.stamp(join(directory, target)).is_link()) return false;
      target = read_all(staged_.open(join(directory, target)));
    }
    if (!target.starts_with('/') || !is_python(target)) return false;
    const ResolvedPath real = resolve_path(target);
    return real.exists() && is_python(real.path) && S_ISREG(real.status.st_mode) &&
           (real.status.st_mode & S_IXUSR) != 0;
  }

  static bool marks_a_repository(std::string_view path) {
    const std::string name = lower_case(base_name(path));
    return name == "config" || name == "head" || name == "commondir";
  }

  // Git treats any directory with HEAD and either config or commondir as a repository, whatever its
  // name, and obeys its config. The host's file system may be case-insensitive even though the
  // staged tree is not.
  bool completes_a_repository(const std::string& path) {
    if (!marks_a_repository(path)) return false;
    if (!lowered_markers_) {
      lowered_markers_.emplace();
      for (const Change& each : changes_) {
        if (each.after.exists() && !each.after.is_directory() && marks_a_repository(each.path))
          lowered_markers_->insert(lower_case(each.path));
      }
    }
    const std::string_view own = base_name(path);
    if (own != "config" && own != "HEAD" && own != "commondir" &&
        !lowered_markers_->contains(lower_case(path)))
      return false;
    const auto has = [&](const char* name) {
      const std::string beside = join(parent_of(path), name);
      return staged_.stamp(beside).exists() || host_.stamp(beside).exists() ||
             lowered_markers_->contains(lower_case(beside));
    };
    return has("HEAD") && (has("config") || has("commondir"));
  }

  static constexpr std::string_view kNewRepository =
      "git would take its directory for a repository";

  const StagedTree& tree_;
  const StagedTree& workspace_;
  const PathSet hidden_ = workspace_.hidden();
  std::span<const Change> changes_;
  GitLayout layout_;
  TreeReader host_;
  TreeReader staged_;
  bool has_repository_ = host_.stamp(".git").exists();
  GitIgnore ignore_{tree_.host()};
  std::optional<PathSet> lowered_markers_;
  bool has_read_index_ = false;
  std::optional<GitIndex> index_;
};

}  // namespace

ChangeSet collect_changes(std::span<const StagedTree> trees, std::vector<Survey> surveys,
                          const PathSet& hooks) {
  ChangeSet set;
  for (const std::string& path : hooks) set.lowered_hooks.insert(lower_case(path));
  const auto add = [](auto& from, uint8_t tree, auto& to) {
    for (auto& each : from) each.tree = tree;
    if (to.empty()) return to.swap(from);
    std::ranges::move(from, std::back_inserter(to));
  };
  for (size_t index = 0; index < trees.size(); ++index) {
    Survey& survey = surveys[index];
    if (!survey.changes.empty()) {
      RiskClassifier classifier(trees[index], trees.front(), survey.changes);
      for (Change& change : survey.changes) {
        classifier.mark(change);
        if (index == 0 && change.risk.empty() && change.after.exists() && !change.is_harmless &&
            is_within_any(lower_case(change.path), set.lowered_hooks)) {
          change.risk = kNamedByGitConfig;
          change.ignored_part = 0;
        }
        // The merge is written where the host has moved the file.
        const std::string moved = change.merge ? change.merge->moved_to : "";
        if (change.risk.empty() && !moved.empty() &&
            (!risk_of_path(moved).empty() || is_within_any(lower_case(moved), set.lowered_hooks)))
          change.risk = "you have moved it to a path that is risky";
      }
    }
    const auto tree = static_cast<uint8_t>(index);
    add(survey.changes, tree, set.changes);
    add(survey.refs, tree, set.refs);
    add(survey.apart, tree, set.apart);
    if (!survey.git_failure.empty()) set.git_failure = survey.git_failure;
  }
  return set;
}

std::string shown_path(const Change& change) {
  return change.tree == 0 ? change.path : join(".git", change.path);
}

std::string shown_path(const RefChange& ref) {
  return shown_path(Change{.path = join(ref.directory, ref.name), .tree = ref.tree});
}

size_t end_of_subtree(std::span<const Change> changes, size_t index) {
  const Change& top = changes[index];
  const auto end = std::partition_point(
      changes.begin() + static_cast<ptrdiff_t>(index), changes.end(), [&](const Change& change) {
        return change.tree == top.tree && is_within(change.path, top.path);
      });
  return end - changes.begin();
}

bool is_worth_listing(std::span<const Change> changes, size_t index) {
  const Change& change = changes[index];
  const bool is_directory = change.before.is_directory() || change.after.is_directory();
  return !is_directory || change.status() == 'M' || end_of_subtree(changes, index) == index + 1;
}

}  // namespace cordon::workspace
