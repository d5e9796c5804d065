#include "workspace/git/branch.h"

#include <algorithm>

#include "base/text.h"
#include "masking/masking.h"
#include "plan/host/git_directories.h"
#include "plan/host/git_facts.h"
#include "plan/host/git_settings.h"
#include "plan/host/user_git.h"
#include "workspace/bases.h"
#include "workspace/git/checkouts.h"
#include "workspace/git/history.h"
#include "workspace/git/index_merge.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_changes.h"

namespace cordon::workspace {
namespace {

constexpr std::string_view kUncommittedSubject = "Uncommitted changes of the sandbox ";
// A line for each tip that `--branch` has written: its id, and that of the user's last commit.
constexpr const char* kTipsFile = "branch-tips";

class BranchPlanner {
 public:
  BranchPlanner(std::span<const StagedTree> trees, uint8_t tree, std::string directory,
                const ChangeSet& all, const BranchRequest& request)
      : workspace_(trees.front()),
        tree_(tree),
        directory_(std::move(directory)),
        all_(all),
        request_(request),
        versions_(trees[tree], trees.front()) {
    std::ranges::copy_if(all.changes, std::back_inserter(objects_), [&](const Change& change) {
      return change.tree == tree && change.git == GitRole::object;
    });
  }

  ChangeSet plan() {
    const std::string name = "refs/heads/" + request_.branch;
    for (const std::string& checkout : repository_.checkouts()) {
      if (repository_.host(checkout).value_of("HEAD") == "ref: " + name)
        fail("{} is checked out; choose another branch, or apply without --branch",
             request_.branch);
      for (const char* file : kRebasedBranchFiles) {
        if (trim(versions_.host().read(join(checkout, file), PATH_MAX).value_or("")) == name)
          fail("you are rebasing {}; finish that, or choose another branch", request_.branch);
      }
    }
    const std::string head = repository_.own_commit(directory_);
    RefChange ref{.tree = tree_,
                  .directory = common_,
                  .name = name,
                  .before = repository_.host(common_).value_of(name).value_or("")};
    ref.base = ref.before;
    ref.after = ref.own = commit_the_rest(head);
    const std::string host_head = repository_.host_commit(directory_);
    const std::string users = users_part_of(ref.before);
    if (ref.own.empty() || (!ref.before.empty() && is_up_to_date(ref, head))) return {};
    if (!users.empty() && !is_ancestor(git(), users, ref.own))
      fail("the branch {} has commits that the sandbox lacks; choose another name",
           request_.branch);
    Argv count = {"rev-list", "--count", ref.own};
    for (const std::string& known : {host_head, ref.before}) {
      if (is_object_id(known)) count.push_back("^" + known);
    }
    ref.commits = parse_number<size_t>(git().ask(count)).value_or(0);
    if (ref.commits == 0 && ref.before.empty()) return {};
    if (is_object_id(host_head)) ref.depends_on = {host_head};
    ChangeSet set{objects_, {ref}};
    if (!head.empty()) set.refs.front().own = head;
    mark_commits_of_masked_files(repository_, set.refs);
    repository_.keep_history(ref.own, head.empty() ? Argv() : Argv{head});
    repository_.add_new_objects(set.changes);
    for (Change& change : set.changes) change.tree = tree_;
    sort_changes(set.changes);
    replace_file(workspace_.storage(), kTipsFile,
                 fmt::format("{}{} {}\n", tips_, ref.after, users));
    return set;
  }

 private:
  ScratchRepository& git() { return repository_.git(); }

  // What an earlier `--branch` has put on the branch is the sandbox's, and may be replaced. Returns
  // the commit that must stay, if there is one.
  [[nodiscard]] std::string users_part_of(const std::string& tip) const {
    for (const std::string_view line : split(tips_, '\n')) {
      if (line.starts_with(tip + " ")) return std::string(line.substr(tip.size() + 1));
    }
    return tip;
  }

  bool is_up_to_date(const RefChange& ref, const std::string& head) {
    if (is_ancestor(git(), ref.own, ref.before))
      return ref.own == ref.before || users_part_of(ref.before) == ref.before;
    const auto describe = [this](const std::string& id) {
      return git().run({"log", "-1", "--format=%s%n%T%n%P", id, "--"});
    };
    return ref.own != head && describe(ref.own) == describe(ref.before);
  }

  // The user's own uncommitted edits have reached the sandbox too, and are left out. A file that
  // the sandbox has committed may be back at its base.
  PathSet find_uncommitted(const GitIndex& index) {
    PathSet paths;
    const GitIndex base =
        GitIndex::parse(read_base(versions_, index_path_, kMaxIndexBytes).value_or(""))
            .value_or(index);
    for (const auto& [one, other] : {std::tie(index, base), std::tie(base, index)}) {
      for (const GitIndex::Entry& entry : one.entries) {
        if (!other.has(entry) && workspace_.manifest().at(entry.path).has(ManifestEntry::adopted))
          paths.insert(entry.path);
      }
    }
    for (const Change& change : all_.changes) {
      const bool is_leaf = !(change.after.exists() ? change.after : change.before).is_directory();
      if (change.tree == 0 && change.git == GitRole::none && is_leaf && request_.accepts(change) &&
          (change.ignored_part == 0 || index.find(change.path) != nullptr))
        paths.insert(change.path);
    }
    std::erase_if(paths, [this](const std::string& path) { return must_leave_out(path); });
    for (const RefChange& ref : all_.refs) {
      if (ref.tree != tree_ || common_directory_of(ref.directory) != common_)
        request_.on_left_out("the commits in " +
                             shown_path(Change{.path = ref.directory, .tree = ref.tree}));
    }
    return paths;
  }

  bool must_leave_out(const std::string& path) {
    for (auto above = parent_of(path); !above.empty(); above = parent_of(above)) {
      if (!workspace_.manifest().at(join(above, ".git")).staged.exists()) continue;
      request_.on_left_out(std::string(above) + "/");
      return true;
    }
    if (!masking::has_placeholder(own_.read(path, kMaxMaskedBytes).value_or("")))
      return base_name(path) == ".git";
    request_.on_left_out(path);
    return true;
  }

  // Git runs on copies of the files, and of those that say what to ignore and convert.
  void stage(const PathSet& paths) {
    std::string present;
    std::string absent;
    PathSet directories;
    for (const std::string& path : paths) {
      const Stamp stamp = own_.stamp(path);
      const bool is_present = stamp.is_file() || stamp.is_link();
      (is_present ? present : absent) += "./" + path + '\0';
      if (!is_present) continue;
      for (auto above = parent_of(path); directories.emplace(above).second;)
        above = parent_of(above);
      git().copy(own_, path, join("work", path));
    }
    for (const std::string& directory : directories) {
      for (const char* name : {".gitignore", ".gitattributes"}) {
        const std::string path = join(directory, name);
        if (own_.stamp(path).is_file()) git().copy(own_, path, join("work", path));
      }
    }
    git().put("info/attributes", "");
    git().copy(versions_.host(), join(common_, "info/exclude"), "info/exclude");
    if (const auto* ignored = plan::find_git_setting(user_.list, "core.excludesfile"))
      git().put("info/exclude", git().read("info/exclude") + "\n" + ignored->content);
    git().enable_lfs();
    const std::string ignored = git().attempt({"check-ignore", "-z", "--stdin"}, present).output;
    const std::vector<std::string_view> left_out = split(ignored, '\0');
    const std::set<std::string_view> is_ignored(left_out.begin(), left_out.end());
    std::string added;
    for (const std::string_view path : split(present, '\0')) {
      if (!is_ignored.contains(path)) added.append(path) += '\0';
    }
    git().run({"update-index", "--force-remove", "-z", "--stdin"}, absent);
    git().run({"update-index", "--add", "--replace", "-z", "--stdin"}, added);
  }

  // Returns `head` if there is nothing to commit.
  std::string commit_the_rest(const std::string& head) {
    GitIndex index =
        GitIndex::parse(versions_.staged().read(index_path_, kMaxIndexBytes).value_or(""))
            .value_or(GitIndex{git_format_of(versions_.host(), common_).hash_bytes});
    index.drop_caches();
    const PathSet paths = find_uncommitted(index);
    std::erase_if(index.entries, [&](const GitIndex::Entry& entry) {
      return workspace_.manifest().at(entry.path).has(ManifestEntry::masked) &&
             !versions_.screen.tracked.has(entry.path);
    });
    add_shared_indexes(repository_, directory_);
    git().put("index", index.serialize());
    stage(paths);
    const std::string tree = git().ask({"write-tree", "--missing-ok"});
    if (head.empty() ? paths.empty() && index.entries.empty()
                     : tree == git().ask({"rev-parse", head + "^{tree}"}))
      return head;
    const auto* name = plan::find_git_setting(user_.list, "user.name");
    const auto* email = plan::find_git_setting(user_.list, "user.email");
    if (name != nullptr && email != nullptr && !name->value.empty()) {
      git().put("config", git().read("config") + plan::git_config_text(name->key, name->value) +
                              plan::git_config_text(email->key, email->value));
    }
    Argv command = {"commit-tree", "-m", std::string(kUncommittedSubject) + request_.sandbox, tree};
    if (!head.empty()) append(command, {"-p", head});
    return git().ask(command);
  }

  const StagedTree& workspace_;
  uint8_t tree_;
  std::string directory_;
  const ChangeSet& all_;
  const BranchRequest& request_;
  Versions versions_;
  TreeReader own_ = workspace_.reader();
  const std::string common_ = common_directory_of(directory_);
  const std::string index_path_ = join(directory_, "index");
  const protocol::GitSettings user_ = plan::git_settings_for(workspace_.host_path());
  const std::string tips_ = try_read_file(workspace_.storage(), kTipsFile).value_or("");
  std::vector<Change> objects_;
  Repository repository_{versions_, common_, objects_};
};

}  // namespace

ChangeSet plan_branch(std::span<const StagedTree> trees, const ChangeSet& all,
                      const BranchRequest& request) {
  if (!is_ref_name("refs/heads/" + request.branch) || request.branch.starts_with('-') ||
      request.branch == "HEAD")
    fail("'{}' is not a valid name for a branch", request.branch);
  if (all.empty()) return {};
  const std::optional<std::string> directory = plan::find_git_directory(trees.front().host_path());
  for (size_t index = trees.size(); directory && index-- > 0;) {
    if (!is_within(*directory, trees[index].host_path())) continue;
    return BranchPlanner(trees, static_cast<uint8_t>(index),
                         std::string(relative_to(*directory, trees[index].host_path())), all,
                         request)
        .plan();
  }
  fail("--branch needs a workspace that is a git work tree");
}

}  // namespace cordon::workspace
