#include "workspace/change_set.h"

#include <algorithm>

#include "base/text.h"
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
    const std::optional<GitLocation> location = layout_.locate(change);
    const std::string_view risk =
        location ? risk_in_git(change, *location) : risk_in_work_tree(change);
    if (!risk.empty()) change.risk = risk;
    if (!location && has_repository_ && change.risk.empty())
      change.ignored_part = ignored_part(change);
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
  std::string_view risk_of_index(const std::string& path) {
    const std::optional<GitIndex> ours =
        GitIndex::parse(staged_.read(path, kMaxIndexBytes).value_or(""));
    if (!ours) return "it is not a valid git index";
    const GitIndex theirs =
        GitIndex::parse(host_.read(path, kMaxIndexBytes).value_or("")).value_or(GitIndex());
    for (const GitIndex::Entry& entry : theirs.entries) {
      if (is_within_any(entry.path, hidden_) && !ours->has(entry)) return kHiddenInIndex;
    }
    for (const GitIndex::Entry& entry : ours->entries) {
      if (theirs.has(entry)) continue;
      if (is_within_any(entry.path, hidden_)) return kHiddenInIndex;
      if (workspace_.manifest().at(entry.path).has(ManifestEntry::masked))
        return "git's index, and so maybe a commit, has a file with masked secrets";
      if (!risk_of_path(entry.path).empty() && find(entry.path) == nullptr)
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
      return risk_of_index(change.path);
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
    if (!change.after.is_link()) return {};
    const auto future_link = [this](const std::string& path) -> std::optional<std::string> {
      TreeReader& tree = find(path) != nullptr ? staged_ : host_;
      if (!tree.stamp(path).is_link()) return std::nullopt;
      return read_all(tree.open(path));
    };
    return leads_outside(change.path, tree_.host_path(), future_link)
               ? "it links out of the workspace"
               : "";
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

ChangeSet collect_changes(std::span<const StagedTree> trees, std::span<const Survey> surveys,
                          const PathSet& hooks) {
  PathSet lowered_hooks;  // some file systems are case-insensitive
  for (const std::string& path : hooks) lowered_hooks.insert(lower_case(path));
  ChangeSet set;
  for (size_t index = 0; index < trees.size(); ++index) {
    const std::vector<Change>& found = surveys[index].changes;
    for (RefChange ref : surveys[index].refs) {
      ref.tree = static_cast<uint8_t>(index);
      set.refs.push_back(std::move(ref));
    }
    if (found.empty()) continue;
    RiskClassifier classifier(trees[index], trees.front(), found);
    for (Change change : found) {
      change.tree = static_cast<uint8_t>(index);
      classifier.mark(change);
      if (index == 0 && change.risk.empty() && change.after.exists() &&
          is_within_any(lower_case(change.path), lowered_hooks)) {
        change.risk = "your git config or a symlink makes it a hook or config file";
        change.ignored_part = 0;
      }
      set.changes.push_back(std::move(change));
    }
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
