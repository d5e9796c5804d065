#include "workspace/git/index_merge.h"

#include <algorithm>

#include "base/text.h"
#include "workspace/bases.h"
#include "workspace/git/layout.h"
#include "workspace/git/tree_merge.h"

namespace cordon::workspace {
namespace {

void clear_run_marks(Versions& versions, const std::string& path, const GitIndex& hosts,
                     GitIndex& own) {
  const PathSet& hidden = versions.workspace().manifest().header.screening.hidden;
  const std::optional<std::string> top =
      hidden.empty() ? std::nullopt
                     : work_tree_of_index(versions.tree(), path, versions.workspace().host_path());
  if (!top) return;
  for (GitIndex::Entry& entry : own.entries) {
    if (!entry.skips_work_tree() || !is_within_any(join(*top, entry.path), hidden)) continue;
    const GitIndex::Entry* known = hosts.find(entry.path);
    if (known != nullptr && !known->skips_work_tree())
      entry.extended_flags ^= GitIndex::kSkipWorkTree;
  }
}

// Git's merge knows nothing of the sparse checkout, so it unmarks the entries that it changes.
void keep_sparse(const GitIndex& hosts, const GitIndex& own, GitIndex& merged) {
  if (std::ranges::none_of(hosts.entries, &GitIndex::Entry::skips_work_tree)) return;
  for (GitIndex::Entry& entry : merged.entries) {
    const GitIndex::Entry* known = hosts.find(entry.path);
    if (known == nullptr) known = own.find(entry.path);
    if (known == nullptr || known->skips_work_tree())
      entry.extended_flags |= GitIndex::kSkipWorkTree;
  }
}

}  // namespace

std::optional<PathSet> paths_staged_in(const Change& index, const StagedTree& tree,
                                       const StagedTree& workspace) {
  Versions versions(tree, workspace);
  const std::optional<std::string> top =
      work_tree_of_index(tree, index.path, workspace.host_path());
  if (!top) return PathSet();
  const auto own = GitIndex::parse(versions.staged().read(index.path, kMaxIndexBytes).value_or(""));
  const auto base =
      tree.manifest().at(index.path).base.exists()
          ? GitIndex::parse(read_base(versions, index.path, kMaxIndexBytes).value_or(""))
          : GitIndex();
  if (!own || !base || own->is_split() || base->is_split()) return std::nullopt;
  PathSet paths;
  for (const auto& [one, other] : {std::tie(*own, *base), std::tie(*base, *own)}) {
    for (const GitIndex::Entry& entry : one.entries) {
      if (!other.has(entry)) paths.insert(join(*top, entry.path));
    }
  }
  return paths;
}

void add_shared_indexes(Repository& repository, const std::string& directory) {
  Versions& versions = repository.versions();
  for (TreeReader* side : {&versions.staged(), &versions.host()}) {
    for (const DirectoryEntry& entry : side->list(directory)) {
      if (entry.name.starts_with("sharedindex."))
        repository.git().copy(*side, join(directory, entry.name), entry.name);
    }
  }
}

void merge_index(Repository& repository, Change& change, bool may_merge) {
  Versions& versions = repository.versions();
  std::optional<GitIndex> own =
      GitIndex::parse(versions.staged().read(change.path, kMaxIndexBytes).value_or(""));
  if (!own) return;
  const std::string host_bytes = versions.host().read(change.path, kMaxIndexBytes).value_or("");
  const GitIndex hosts = GitIndex::parse(host_bytes).value_or(GitIndex());
  clear_run_marks(versions, change.path, hosts, *own);
  own->drop_caches();
  change.content = own->serialize();
  if (!may_merge || (change.conflict != Conflict::changed && change.conflict != Conflict::added))
    return;
  const std::optional<std::string> base = change.conflict == Conflict::added
                                              ? GitIndex{own->hash_bytes}.serialize()
                                              : read_base(versions, change.path, kMaxIndexBytes);
  if (!base) return;

  const ScratchRepository& git = repository.git();
  add_shared_indexes(repository, std::string(parent_of(change.path)));
  const auto tree_of = [&](const std::string& index) {
    git.put("index", index);
    return git.ask({"write-tree", "--missing-ok"});
  };
  const std::string base_tree = tree_of(*base);
  const std::string own_tree = tree_of(*change.content);
  const std::string host_tree = tree_of(host_bytes);
  const TreeMerge merge = merge_trees(git, base_tree, host_tree, own_tree);
  git.run({"read-tree", "-m", "-i", host_tree, merge.tree});
  std::string entries;
  for (const std::string& path : merge.conflicts)
    entries += fmt::format("0 {}\t{}{}", std::string(2 * own->hash_bytes, '0'), path, '\0');
  for (const std::string& stage : merge.stages) entries += stage + '\0';
  if (!entries.empty()) git.run({"update-index", "-z", "--index-info"}, entries);
  if (hosts.is_split()) git.run({"update-index", "--no-split-index"});
  std::optional<GitIndex> merged = GitIndex::parse(git.read("index"));
  if (!merged) return;
  keep_sparse(hosts, *own, *merged);
  merged->drop_caches();
  for (const GitIndex::Entry& entry : merged->entries) {
    if (!hosts.has(entry) && !own->has(entry)) repository.keep_object(to_hex(entry.id()));
  }
  change.merge = std::make_shared<const Merge>(
      Merge{.base = "",
            .text = std::exchange(change.content, merged->serialize()),
            .mode = change.after.mode});
  if (merge.conflicts.empty()) change.conflict = Conflict::none;
}

}  // namespace cordon::workspace
