#include "plan/git_files.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/git_hooks_view.h"
#include "plan/git_proxy_plan.h"
#include "plan/host/git_settings.h"

namespace cordon::plan {
namespace {

using protocol::GitSetting;

constexpr const char* kExcludesKey = "core.excludesfile";

// A line for a git ignore file that matches this one path.
std::string ignore_line(std::string_view path) {
  std::string line = "/" + escape_glob(path);
  std::ranges::replace_if(
      line, [](char letter) { return letter == '\n' || letter == '\r'; }, '?');
  if (line.ends_with(' ')) line.insert(line.size() - 1, "\\");
  return line + "\n";
}

bool asks_for_signature(std::string_view key) {
  return key == "commit.gpgsign" || key == "tag.gpgsign" || key == "tag.forcesignannotated";
}

// These name programs of the host's that only change how things look. Another system lacks them.
bool names_a_viewer(std::string_view key) {
  return key.starts_with("pager.") || key == "core.pager" || key == "core.editor" ||
         key == "sequence.editor" || key == "interactive.difffilter" || key == "diff.external";
}

// Every file lies directly in kOwnDirectory, as only those are sent to a remote machine.
class GitConfigWriter {
 public:
  GitConfigWriter(const Facts& facts, MountTree& tree) : facts_(facts), tree_(tree) {
    for (const HiddenFromGit& hidden : plan_.hidden_from_git) {
      for (const std::string& path : hidden.paths) hidden_lines_ += ignore_line(path);
    }
  }

  // Returns the main file's path.
  std::string write() {
    for (const GitSetting& setting : facts_.git.user.list) add(setting);
    if (!hidden_lines_.empty()) {
      if (!ignores_hidden_) add_copy({kExcludesKey});
      // In a sparse checkout, git would unmark a hidden file because its mask is present.
      parts_[0] += git_config_text("sparse.expectFilesOutsideOfPatterns", "true");
    }
    const GitProxyConfig proxy = plan_git_proxy(facts_, tree_);
    parts_[0] += proxy.everywhere;
    add_for_repository(proxy.in_repository);
    for (auto& [number, text] : parts_)
      tree_.add_file(part_path(number), std::move(text), "git's settings");
    return part_path(0);
  }

 private:
  static std::string part_path(uint32_t number) {
    return join(kOwnDirectory, number == 0 ? "gitconfig" : fmt::format("gitconfig-{}", number));
  }

  // Plan::inside_path needs the finished list of mounts.
  [[nodiscard]] std::string own_path(const std::string& path) const {
    return tree_.has_mounts() ? path : plan_.scratch + path;
  }

  void add(const GitSetting& setting) {
    const std::string& key = setting.key;
    if (key.starts_with("cordon.") || (asks_for_signature(key) && !facts_.git.proxy.signs) ||
        (names_a_viewer(key) && (plan_.image || plan_.backend.is_remote())))
      return;
    std::string& text = parts_[setting.part];
    if (key == "include.path") {
      if (tree_.shows_host(tree_.mount_containing(setting.value)))
        text += git_config_text(key, path_inside(setting.value, tree_));
      return;
    }
    switch (setting.kind) {
      case GitSetting::Kind::file: return add_copy(setting);
      case GitSetting::Kind::flag: text += git_config_text(key, std::nullopt); break;
      case GitSetting::Kind::branch_include:
        text += git_config_text(key,
                                own_path(part_path(parse_number<uint32_t>(setting.value).value())));
        break;
      case GitSetting::Kind::text:
        if (key == kExcludesKey && setting.part == 0) ignores_hidden_ = false;
        text += git_config_text(key, setting.value);
    }
  }

  void add_copy(const GitSetting& setting) {
    std::string content = is_within_any(setting.value, facts_.hidden.paths) ? "" : setting.content;
    if (setting.key == kExcludesKey && !hidden_lines_.empty()) {
      content += "\n" + hidden_lines_;
      ignores_hidden_ |= setting.part == 0;
    }
    const std::string path =
        join(kOwnDirectory, fmt::format("git-{}-{}", split_git_key(setting.key).key, ++copies_));
    tree_.add_file(path, std::move(content), "a file that git's settings name");
    parts_[setting.part] += git_config_text(setting.key, own_path(path));
  }

  // For the workspace's repository and its work trees, but not for submodules or other clones,
  // whose remotes have the same names.
  void add_for_repository(const std::string& text) {
    if (text.empty() || facts_.git.common_directory.empty()) return;
    const std::string path = join(kOwnDirectory, "gitconfig-repository");
    tree_.add_file(path, text, "git's settings");
    std::string pattern = escape_glob(path_inside(facts_.git.common_directory, tree_));
    std::ranges::replace(pattern, '\n', '?');
    for (const char* end : {"", "/worktrees/*"})
      parts_[0] += git_config_text("includeIf.gitdir:" + pattern + end + ".path", own_path(path));
  }

  const Facts& facts_;
  MountTree& tree_;
  const Plan& plan_ = tree_.plan();
  std::map<uint32_t, std::string> parts_;
  std::string hidden_lines_;
  bool ignores_hidden_ = false;
  unsigned copies_ = 0;
};

}  // namespace

void add_git_settings(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  plan.git.proxy = facts.git.proxy;
  plan.git.proxy.max_lfs_bytes = policy.limits.disk.value_or(UINT64_MAX);
  plan.git.keys_left_out = facts.git.user.keys_left_out;
  if (writes_host(tree.mount_containing(plan.workspace)) ||
      writes_host(tree.mount_containing(join(facts.git.common_directory, "config"))))
    plan.git.record = facts.git.record;
  std::ranges::copy(facts.git.notices, std::back_inserter(plan.notices));
  add_git_hooks(facts, tree);
  const std::string config_file = GitConfigWriter(facts, tree).write();
  const std::string in_home = join(plan.home_inside, ".gitconfig");
  if (!tree.mounts().contains(in_home)) {
    tree.add_seed(in_home, fmt::format("[include]\n\tpath = {}\n", config_file), "git's settings");
  } else if (tree.has_mounts() && !plan.git.calls_directory.empty()) {
    plan.view_variables["GIT_CONFIG_SYSTEM"] = config_file;
  }
}

}  // namespace cordon::plan
