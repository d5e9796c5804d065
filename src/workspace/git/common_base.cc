#include "workspace/git/common_base.h"

#include <algorithm>

#include "base/text.h"
#include "workspace/bases.h"
#include "workspace/git/history.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

struct TreeEntry {
  uint32_t mode = 0;  // 0 if the commit lacks the path
  std::string id;

  [[nodiscard]] bool is_blob() const { return S_ISREG(mode) || S_ISLNK(mode); }
};

struct BaseMove {
  std::vector<TreeEntry> from;
  TreeEntry to;
};

// Gives a checkout's files and index the versions of one commit as their bases, wherever they have
// those of certain others. A base with an uncommitted edit of the user's stays.
class BaseMover {
 public:
  BaseMover(Repository& repository, const std::string& directory, std::string work_tree)
      : repository_(repository), directory_(directory), work_tree_(std::move(work_tree)) {}

  bool move(const std::vector<std::string>& from, const std::string& to) {
    std::string pairs;
    for (const std::string& id : from) pairs += fmt::format("{} {}\n", to, id);
    const std::string listing =
        git_.run({"diff-tree", "--stdin", "-r", "-z", "--no-renames", "--no-commit-id"}, pairs);
    const std::vector<std::string_view> fields = split(listing, '\0');
    for (size_t at = 0; at + 1 < fields.size(); at += 2) {
      const std::vector<std::string_view> words = split(fields[at].substr(1), ' ');
      const auto entry = [&](size_t side) {
        return TreeEntry{parse_number<uint32_t>(words.at(side), 8).value_or(0),
                         std::string(words.at(side + 2))};
      };
      BaseMove& each = moves_[std::string(fields[at + 1])];
      each.from.push_back(entry(0));
      each.to = entry(1);
    }
    std::erase_if(moves_, [this](const auto& each) { return !may_move(each.first); });
    read_blobs();
    bool has_moved = move_index();
    for (const auto& [path, each] : moves_) has_moved |= move_file(join(work_tree_, path), each);
    return has_moved;
  }

 private:
  // The names come from the workload's commits.
  bool may_move(const std::string& name) const {
    const std::string path = join(work_tree_, name);
    return normalize("/" + name) == "/" + name && !git_directory_around(path) &&
           !files_.screen.is_suspect(path) && !files_.screen.hides(path) &&
           !manifest_.at(path).has(ManifestEntry::omitted | ManifestEntry::guarded |
                                   ManifestEntry::shared | ManifestEntry::wanted);
  }

  void read_blobs() {
    for (const auto& [name, each] : moves_) {
      const ManifestEntry entry = manifest_.at(join(work_tree_, name));
      if (std::max(entry.base.size, entry.staged.size) > kMaxMergedBytes) continue;
      for (const TreeEntry& version : each.from) {
        if (version.is_blob()) blobs_.try_emplace(version.id);
      }
      if (each.to.is_blob()) blobs_.try_emplace(each.to.id);
    }
    std::vector<std::string> ids;
    ids.reserve(blobs_.size());
    for (const auto& [id, text] : blobs_) ids.push_back(id);
    std::vector<std::optional<std::string>> texts = git_.read_objects(ids);
    for (size_t index = 0; index < ids.size(); ++index)
      blobs_[ids[index]] = std::move(texts[index]);
  }

  bool move_index() {
    Versions& versions = repository_.versions();
    const std::string path = join(directory_, "index");
    const std::string bytes = read_base(versions, path, kMaxIndexBytes).value_or("");
    const std::optional<GitIndex> index = GitIndex::parse(bytes);
    if (!index || index->is_split()) return false;
    std::string entries;
    for (const auto& [name, each] : moves_) {
      const GitIndex::Entry* known = index->find(name);
      const auto is_known = [&](const TreeEntry& version) {
        return known == nullptr
                   ? version.mode == 0
                   : version.mode == known->mode() && version.id == to_hex(known->id());
      };
      if (std::ranges::any_of(each.from, is_known))
        entries += fmt::format("{:o} {}\t{}{}", each.to.mode, each.to.id, name, '\0');
    }
    if (entries.empty()) return false;
    git_.put("index", bytes);
    git_.run({"update-index", "-z", "--index-info"}, entries);
    Manifest& manifest = versions.tree().manifest();
    manifest.set(path, versions.with_base(path, manifest.at(path).base.mode, git_.read("index")));
    return true;
  }

  bool move_file(const std::string& path, const BaseMove& each) {
    const ManifestEntry entry = manifest_.at(path);
    const auto is_base = [&](const TreeEntry& version) {
      const std::optional<std::string>& text = blobs_[version.id];
      return version.mode == 0 ? !entry.base.exists()
                               : text && entry.has_fingerprint(fingerprint_of(*text));
    };
    const std::optional<std::string>& text = blobs_[each.to.id];
    if (std::ranges::none_of(each.from, is_base) || (each.to.mode != 0 && !text) ||
        (text && entry.has_fingerprint(fingerprint_of(*text))) || entry.staged.is_directory())
      return false;
    // Git knows only the execute bit.
    const bool is_like_own = ((entry.staged.mode ^ each.to.mode) & (S_IFMT | S_IXUSR)) == 0;
    manifest_.set(path,
                  files_.with_base(path, is_like_own ? entry.staged.mode : each.to.mode, text));
    for (auto above = parent_of(path); !above.empty(); above = parent_of(above))
      align_directory(std::string(above), text.has_value());
    manifest_.edit("", [](ManifestEntry& root) { root.host_listing = 0; });
    return true;
  }

  void align_directory(const std::string& path, bool has_base_beneath) {
    ManifestEntry entry = manifest_.at(path);
    entry.host_listing = 0;
    if (has_base_beneath && !entry.base.exists() && entry.staged.is_directory()) {
      entry.base = entry.staged;
    } else if (!has_base_beneath && !entry.staged.exists()) {
      bool is_empty = true;
      manifest_.for_each(path, [&](const std::string& inner, const ManifestEntry& each) {
        is_empty &= inner == path || each.is_blank();
      });
      if (is_empty) entry = {};
    }
    manifest_.set(path, entry);
  }

  Repository& repository_;
  const std::string& directory_;
  std::string work_tree_;
  const ScratchRepository& git_ = repository_.git();
  Versions files_{repository_.versions().workspace(), repository_.versions().workspace()};
  Manifest& manifest_ = files_.tree().manifest();
  std::map<std::string, BaseMove> moves_;
  std::map<std::string, std::optional<std::string>> blobs_;
};

bool align_checkout(Repository& repository, const std::string& directory) {
  Versions& versions = repository.versions();
  const std::optional<std::string> work_tree = work_tree_of_index(
      versions.tree(), join(directory, "index"), versions.workspace().host_path());
  if (!work_tree) return false;
  const std::string base = repository.base_commit(directory).value_or("");
  const std::string own = repository.own_commit(directory);
  const std::string hosts = repository.host_commit(directory);
  if (!is_object_id(base) || !is_object_id(own) || !is_object_id(hosts)) return false;
  if (const std::optional<std::string> merged = repository.unconcluded_merge(directory)) {
    return !versions.staged().stamp(join(directory, "MERGE_HEAD")).exists() &&
           BaseMover(repository, directory, *work_tree).move({*merged}, base);
  }
  if (base == own || base == hosts) return false;
  const std::string shared = last_shared_commit(repository.git(), base, own, hosts);
  if (shared == base) return false;
  const std::string listing = repository.git().run({"rev-list", shared + "^@", "^" + base, "--"});
  std::vector<std::string> earlier = {base};
  for (const std::string_view id : split(listing, '\n')) earlier.emplace_back(id);
  return BaseMover(repository, directory, *work_tree).move(earlier, shared);
}

}  // namespace

std::string last_shared_commit(const ScratchRepository& git, const std::string& base,
                               const std::string& own, const std::string& hosts) {
  const std::string series =
      git.run({"rev-list", "--reverse", "--topo-order", "--parents", own, "^" + base, "--"});
  // In a partial clone, git may lack the blobs to compare patches.
  const ScratchRepository::Result unique =
      git.attempt({"rev-list", "--cherry-pick", "--right-only", hosts + "..." + own, "--"});
  std::string shared = base;
  for (const std::string_view line :
       split(unique.status == 0 ? series : std::string_view(), '\n')) {
    const std::vector<std::string_view> ids = split(line, ' ');
    if (ids.size() != 2 || ids.back() != shared) break;
    if (unique.output.find(ids.front()) != std::string::npos) return shared;
    shared = ids.front();
  }
  if (shared == own) return shared;
  const std::string common(trim(git.attempt({"merge-base", own, hosts}).output));
  return is_object_id(common) && is_ancestor(git, shared, common) ? common : shared;
}

bool align_bases(Repository& repository) {
  bool has_moved = false;
  for (const std::string& directory : repository.checkouts())
    has_moved |= align_checkout(repository, directory);
  return has_moved;
}

}  // namespace cordon::workspace
