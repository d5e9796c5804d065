#include "workspace/git/unshown.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "workspace/git/index.h"
#include "workspace/git/index_merge.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/repository.h"
#include "workspace/risk.h"

namespace cordon::workspace {
namespace {

// A larger file counts as different.
constexpr size_t kMaxHashedBytes = 256 << 20;
constexpr uint32_t kGitlinkMode = 0160000;

// What git has for a path of the workspace. The mode is 0 for a deletion.
struct GitVersion {
  std::string path;
  uint32_t mode = 0;
  std::string id;  // in hexadecimal
};

bool is_blob(std::string_view text, const std::string& id) {
  Digest digest(id.size() / 2);
  return to_hex(digest.add(fmt::format("blob {}{}", text.size(), '\0')).add(text).finish()) == id;
}

std::string lfs_pointer_to(std::string_view text) {
  return fmt::format("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
                     sha256_hex(text), text.size());
}

class UnshownFinder {
 public:
  UnshownFinder(std::span<const StagedTree> trees, const ChangeSet& set, OnSystemError on_error)
      : trees_(trees), set_(set), on_error_(on_error) {}

  std::vector<UnshownFile> find() {
    for (const RefChange& ref : set_.refs) {
      if (is_branch_or_head(ref.name) && is_object_id(ref.own)) add_commits(ref);
    }
    for (const Change& change : set_.changes) {
      if (is_merged(change) && base_name(change.path) == "index" && change.after.is_file())
        add_index(change);
    }
    std::ranges::stable_partition(found_, [](const auto& each) { return !each.risk.empty(); });
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool is_fatal(const GitFailure& failure) const {
    return failure.code() != 0 && on_error_ == OnSystemError::fail;
  }

  Repository& repository_of(uint8_t tree, const std::string& directory) {
    const std::string common = common_directory_of(directory);
    Versions& versions = versions_.try_emplace(tree, trees_[tree], workspace_).first->second;
    const auto [objects, is_new] = objects_.try_emplace(tree);
    if (is_new)
      std::ranges::copy_if(
          set_.changes, std::back_inserter(objects->second),
          [&](const Change& each) { return each.tree == tree && each.git == GitRole::object; });
    return repositories_.try_emplace({tree, common}, versions, common, objects->second)
        .first->second;
  }

  // What the branch's own work starts from. For a new one, that is where it leaves the host's HEAD.
  static std::string start_of(Repository& repository, const RefChange& ref) {
    if (is_object_id(ref.base)) return ref.base;
    const std::string head = repository.host_commit(ref.directory);
    const std::string shared =
        is_object_id(head) ? repository.git().attempt({"merge-base", head, ref.own}).output : "";
    return shared.empty() ? repository.git().ask({"mktree"}) : std::string(trim(shared));
  }

  // Each entry of the listing is ":MODE MODE ID ID STATUS" and a path.
  void add_commits(const RefChange& ref) {
    const std::string place = ref.name == "HEAD" ? ref.name : brief_ref(ref.name);
    const std::string index = join(ref.checked_out_in.value_or(ref.directory), "index");
    const std::string top =
        work_tree_of_index(trees_[ref.tree], index, workspace_.host_path()).value_or("");
    try {
      Repository& repository = repository_of(ref.tree, ref.directory);
      const std::string listing = repository.git().run(
          {"diff-tree", "-r", "-z", "--no-renames", start_of(repository, ref), ref.own, "--"});
      const std::vector<std::string_view> fields = split(listing, '\0');
      for (size_t at = 0; at + 1 < fields.size(); at += 2) {
        const std::vector<std::string_view> words = split(fields[at], ' ');
        add({join(top, fields[at + 1]), parse_number<uint32_t>(words.at(1), 8).value_or(0),
             std::string(words.at(3))},
            place, repository);
      }
    } catch (const GitFailure& failure) {
      if (is_fatal(failure)) throw;
      found_.push_back({top.empty() ? "." : top, place, "git cannot list what the commits change"});
    }
  }

  void add_index(const Change& change) {
    const StagedTree& tree = trees_[change.tree];
    const auto top = work_tree_of_index(tree, change.path, workspace_.host_path());
    const auto own = GitIndex::parse(tree.reader().read(change.path, kMaxIndexBytes).value_or(""));
    if (!top || !own) return;
    const std::string place = "the index";
    const std::optional<PathSet> staged = paths_staged_in(change, tree, workspace_);
    Repository& repository = repository_of(change.tree, std::string(parent_of(change.path)));
    // A split index has only the entries that have changed since its shared part was written.
    for (const GitIndex::Entry& entry : own->entries) {
      const std::string path = join(*top, entry.path);
      if (!entry.path.empty() && (!staged || staged->contains(path)))
        add({path, entry.mode(), to_hex(entry.id())}, place, repository);
    }
    for (const std::string& path : staged.value_or(PathSet())) {
      if (own->find(relative_to(path, *top)) == nullptr) add({path}, place, repository);
    }
  }

  void add(const GitVersion& version, const std::string& place, Repository& repository) {
    if (version.mode == kGitlinkMode ||
        !seen_.emplace(version.path, version.mode, version.mode != 0 ? version.id : "").second ||
        is_in_work_tree(version))
      return;
    found_.push_back({version.path, place, risk_of(version, repository)});
  }

  // A crafted tree or index can have any path, and such a one must not be looked up.
  static bool is_plain_path(const std::string& path) {
    return !path.starts_with('/') && std::ranges::none_of(split(path, '/'), [](auto name) {
      return name == "." || name == ".." || name.size() > NAME_MAX;
    });
  }

  bool is_in_work_tree(const GitVersion& version) {
    if (!is_plain_path(version.path)) return false;
    const Stamp stamp = own_.stamp(version.path);
    if (!stamp.is_file() && !stamp.is_link()) return version.mode == 0;
    if ((stamp.mode & S_IFMT) != (version.mode & S_IFMT) || stamp.size > kMaxHashedBytes ||
        (stamp.is_file() && ((stamp.mode ^ version.mode) & S_IXUSR) != 0))
      return false;
    const std::optional<std::string> text = stamp.is_link()
                                                ? read_all(own_.open(version.path))
                                                : own_.read(version.path, kMaxHashedBytes);
    return text && (is_blob(*text, version.id) || is_blob(lfs_pointer_to(*text), version.id));
  }

  std::string_view risk_of(const GitVersion& version, Repository& repository) {
    if (version.mode == 0 && base_name(version.path) != "cordon.toml") return {};
    if (const std::string_view risk = risk_of_path(version.path); !risk.empty()) return risk;
    if (is_within_any(lower_case(version.path), set_.lowered_hooks)) return kNamedByGitConfig;
    if (!S_ISLNK(version.mode)) return {};
    std::optional<std::string> target;
    try {
      target = repository.git().read_objects({&version.id, 1}).front();
    } catch (const GitFailure& failure) {
      if (is_fatal(failure)) throw;
      target.reset();
    }
    const auto read_link = [&](const std::string& path) -> std::optional<std::string> {
      if (path == version.path) return target;
      if (!is_plain_path(path) || !own_.stamp(path).is_link()) return std::nullopt;
      return read_all(own_.open(path));
    };
    return !target || leads_outside(version.path, workspace_.host_path(), read_link) ? kLinksOutside
                                                                                     : "";
  }

  std::span<const StagedTree> trees_;
  const ChangeSet& set_;
  const OnSystemError on_error_;
  const StagedTree& workspace_ = trees_.front();
  TreeReader own_ = workspace_.reader();
  std::map<uint8_t, Versions> versions_;
  std::map<uint8_t, std::vector<Change>> objects_;
  std::map<std::pair<uint8_t, std::string>, Repository> repositories_;
  std::set<std::tuple<std::string, uint32_t, std::string>> seen_;
  std::vector<UnshownFile> found_;
};

}  // namespace

void find_unshown_files(std::span<const StagedTree> trees, ChangeSet& set, OnSystemError on_error) {
  if (!trees.empty()) set.unshown = UnshownFinder(trees, set, on_error).find();
}

}  // namespace cordon::workspace
