#include "workspace/git/history.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "workspace/git/common_base.h"
#include "workspace/git/tree_merge.h"

namespace cordon::workspace {
namespace {

// A longer series is merged, as each commit costs a run of git.
constexpr size_t kMaxReplayedCommits = 300;

// The value of the first header with this name.
std::string header_of(std::string_view commit, std::string_view name) {
  for (const std::string_view line : split(commit.substr(0, commit.find("\n\n")), '\n')) {
    if (line.starts_with(name) && line.substr(name.size()).starts_with(' '))
      return std::string(line.substr(name.size() + 1));
  }
  return "";
}

// Everything else stays, so a replay always gives the same ids. A signature would no longer be
// valid.
std::string with_new_parent(std::string_view commit, const std::string& tree,
                            const std::string& parent) {
  std::string text = fmt::format("tree {}\nparent {}\n", tree, parent);
  for (const char* name : {"author", "committer", "encoding"}) {
    if (const std::string value = header_of(commit, name); !value.empty())
      text += fmt::format("{} {}\n", name, value);
  }
  const size_t message = commit.find("\n\n");
  return text.append(message == std::string_view::npos ? "\n" : commit.substr(message + 1));
}

std::vector<std::string> read_commits(const ScratchRepository& git,
                                      const std::vector<std::string>& ids) {
  std::vector<std::string> commits;
  for (std::optional<std::string>& commit : git.read_objects(ids)) {
    if (!commit || !is_object_id(header_of(*commit, "tree")))
      throw GitFailure("a commit is missing");
    commits.push_back(std::move(*commit));
  }
  return commits;
}

// `series` starts with the parent of the first commit to replay. Returns nullopt unless each commit
// merges, and the last has `expected` as its tree.
std::optional<std::string> replay(const ScratchRepository& git,
                                  const std::vector<std::string>& series, std::string tip,
                                  std::string tree, const std::string& expected) {
  std::vector<std::string> trees = {tree};
  for (size_t index = 1; index < series.size(); ++index) {
    const TreeMerge merge = merge_trees(git, header_of(series[index - 1], "tree"), tree,
                                        header_of(series[index], "tree"));
    if (!merge.conflicts.empty()) return std::nullopt;
    trees.push_back(tree = merge.tree);
  }
  if (tree != expected) return std::nullopt;
  for (size_t index = 1; index < series.size(); ++index) {
    const bool has_become_empty =
        trees[index] == trees[index - 1] &&
        header_of(series[index], "tree") != header_of(series[index - 1], "tree");
    if (!has_become_empty)
      tip = git.write_commit(with_new_parent(series[index], trees[index], tip));
  }
  return tip;
}

// For each commit that `tip` has and `other` lacks: its author and date, with its subject and
// paths.
std::multimap<std::string, PathSet> describe_commits(const ScratchRepository& git,
                                                     const std::string& tip,
                                                     const std::string& other) {
  const std::string listing = git.run({"log", "--no-merges", "--no-renames", "--name-only",
                                       "--format=%x00%at %an <%ae>%n%s", tip, "^" + other, "--"});
  std::multimap<std::string, PathSet> commits;
  for (const std::string_view commit : split(listing, '\0')) {
    const std::vector<std::string_view> lines = split(commit, '\n');
    commits.emplace(lines.at(0), PathSet(lines.begin() + 1, lines.end()));
  }
  return commits;
}

// An amended or rebased commit keeps its author and that date, and its subject or one of its paths.
bool keeps_every_commit(const ScratchRepository& git, const std::string& old_tip,
                        const std::string& new_tip) {
  std::multimap<std::string, PathSet> added = describe_commits(git, new_tip, old_tip);
  return std::ranges::all_of(describe_commits(git, old_tip, new_tip), [&](const auto& dropped) {
    const auto [first, last] = added.equal_range(dropped.first);
    const auto found = std::find_if(first, last, [&](const auto& each) {
      return std::ranges::any_of(
          dropped.second, [&](const std::string& word) { return each.second.contains(word); });
    });
    if (found != last) added.erase(found);
    return found != last;
  });
}

std::string write_merge_commit(const ScratchRepository& git, const RefChange& ref,
                               const std::string& tree, const std::string& onto,
                               std::string_view own_commit) {
  return git.write_commit(
      fmt::format("tree {0}\nparent {1}\nparent {2}\nauthor {3}\ncommitter {3}\n\n"
                  "Merge the sandbox's commits on {4}\n",
                  tree, onto, ref.own, header_of(own_commit, "committer"),
                  ref.name == "HEAD" ? ref.name : brief_ref(ref.name)));
}

void settle_on(Repository& repository, RefChange& ref, const std::string& onto,
               const std::string& tip, RefChange::Arrival arrival) {
  if (tip != onto) repository.keep_history(tip, {onto, ref.own});
  ref.after = tip;
  ref.arrival = arrival;
  ref.conflict = Conflict::none;
}

// The sandbox has rewritten commits that the host has built on, so both versions of them stay.
void merge_rewritten(Repository& repository, RefChange& ref) {
  const ScratchRepository& git = repository.git();
  const std::vector<std::string> commits = read_commits(git, {ref.base, ref.before, ref.own});
  const TreeMerge merge = merge_trees(git, header_of(commits[0], "tree"),
                                      header_of(commits[1], "tree"), header_of(commits[2], "tree"));
  ref.conflicting_paths.assign(merge.conflicts.begin(), merge.conflicts.end());
  if (merge.conflicts.empty())
    settle_on(repository, ref, ref.before,
              write_merge_commit(git, ref, merge.tree, ref.before, commits[2]),
              RefChange::Arrival::merged);
}

// As for `git branch -d`, some checkout must have the branch's commits.
bool is_merged_branch(Repository& repository, const RefChange& ref) {
  return std::ranges::any_of(repository.checkouts(), [&](const std::string& directory) {
    return std::ranges::any_of(
        std::array{repository.host_commit(directory), repository.own_commit(directory)},
        [&](const std::string& id) {
          return is_object_id(id) && is_ancestor(repository.git(), ref.before, id);
        });
  });
}

void count_commits(const ScratchRepository& git, RefChange& ref) {
  ref.commits =
      parse_number<size_t>(git.ask({"rev-list", "--count", ref.own, "^" + ref.before, "--"}))
          .value_or(0);
}

}  // namespace

bool is_ancestor(const ScratchRepository& git, const std::string& older, const std::string& newer) {
  if (older == newer) return true;
  const ScratchRepository::Result result =
      git.attempt({"merge-base", "--is-ancestor", older, newer});
  if (result.status != 0 && result.status != 1) throw GitFailure(error_line(result.errors));
  return result.status == 0;
}

void combine_histories(Repository& repository, RefChange& ref, const std::string& base,
                       const std::string& onto, bool keeps_ids) {
  const ScratchRepository& git = repository.git();
  const std::string shared = keeps_ids ? base : last_shared_commit(git, base, ref.own, onto);
  const std::string listing = git.run({"rev-list", "--reverse", "--topo-order", "--parents",
                                       ref.own, "^" + shared, "^" + onto, "--"});
  const std::vector<std::string_view> lines = split(listing, '\n');
  ref.commits = lines.size();
  std::vector<std::string> ids;
  bool is_linear = true;
  for (const std::string_view line : lines) {
    const std::vector<std::string_view> words = split(line, ' ');
    is_linear &= words.size() == 2;
    if (ids.empty()) ids.emplace_back(words.back());
    ids.emplace_back(words.front());
  }
  const auto settle = std::bind_front(settle_on, std::ref(repository), std::ref(ref), onto);
  if (lines.empty()) return settle(onto, RefChange::Arrival::as_it_is);
  ids.push_back(onto);
  std::vector<std::string> series = read_commits(git, ids);
  const std::string onto_tree = header_of(series.back(), "tree");
  series.pop_back();
  const std::string first_tree = header_of(series.front(), "tree");
  const std::string own_tree = header_of(series.back(), "tree");
  const TreeMerge whole = is_linear ? merge_trees(git, first_tree, onto_tree, own_tree)
                                    : merge_commits(git, onto, ref.own);
  ref.conflicting_paths.assign(whole.conflicts.begin(), whole.conflicts.end());
  if (!whole.conflicts.empty()) return;
  const bool may_replay = is_linear && !keeps_ids && lines.size() <= kMaxReplayedCommits;
  if (may_replay && whole.tree == onto_tree && own_tree != first_tree)
    return settle(onto, RefChange::Arrival::as_it_is);
  if (const auto tip = may_replay ? replay(git, series, onto, onto_tree, whole.tree) : std::nullopt)
    return settle(*tip, RefChange::Arrival::replayed);
  settle(write_merge_commit(git, ref, whole.tree, onto, series.back()), RefChange::Arrival::merged);
}

void resolve_history(Repository& repository, RefChange& ref) {
  if (!is_branch_or_head(ref.name) || !is_object_id(ref.before)) return;
  if (ref.own.empty() && ref.conflict == Conflict::none && !is_merged_branch(repository, ref))
    ref.conflict = Conflict::unmerged;
  if (!is_object_id(ref.own)) return;
  const bool has_base = is_object_id(ref.base);
  const bool is_contested = ref.conflict != Conflict::none;
  if (!is_contested && ref.depends_on.contains(ref.before)) return;
  ref.arrival = is_contested ? ref.arrival : RefChange::Arrival::rewritten;
  const ScratchRepository& git = repository.git();
  // A commit that the host has taken off its branch must not come back.
  if (is_ancestor(git, ref.before, ref.own) &&
      (!has_base || is_ancestor(git, ref.base, ref.before))) {
    ref.conflict = Conflict::none;
    ref.arrival = RefChange::Arrival::as_it_is;
    return count_commits(git, ref);
  }
  if (!is_contested) {
    if (ref.name != "HEAD" && !keeps_every_commit(git, ref.before, ref.own))
      ref.conflict = Conflict::drops_commits;
  } else if (!has_base) {
    if (is_ancestor(git, ref.own, ref.before)) ref.after = ref.before;
  } else if (is_ancestor(git, ref.base, ref.own)) {
    // The commits of a superproject name those of its submodule.
    const bool is_submodule = ("/" + repository.common()).find("/modules/") != std::string::npos;
    combine_histories(repository, ref, ref.base, ref.before, is_submodule);
  } else if (is_ancestor(git, ref.base, ref.before) && keeps_every_commit(git, ref.base, ref.own)) {
    count_commits(git, ref);
    merge_rewritten(repository, ref);
  }
}

}  // namespace cordon::workspace
