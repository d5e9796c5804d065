#include "workspace/risk.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/text.h"

namespace cordon::workspace {
namespace {

struct RiskyNames {
  std::string_view why;
  std::string_view names;  // space-separated file or directory names, matched at any depth
};

constexpr auto kRisky = std::to_array<RiskyNames>({
    {"Cordon's own policy", "cordon.toml"},
    {"git acts on it", ".gitmodules .gitconfig .lfsconfig"},
    {"a git hook",
     ".husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook.yaml "
     "lefthook-local.yml"},
    {"an editor runs it",
     ".vscode .idea .zed .helix .devcontainer .devcontainer.json .dir-locals.el .exrc .vimrc "
     ".nvimrc "
     ".nvim.lua .lazy.lua"},
    {"a shell runs it",
     ".envrc .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .mise.toml "
     "mise.toml "
     ".autoenv .envrc.local .mise.local.toml mise.local.toml"},
    {"a tool runs it as it starts",
     ".gdbinit .lldbinit .ripgreprc .yarnrc.yml .pnpmfile.cjs .npmrc .yarnrc .cargo"},
    {"an agent acts on it",
     ".claude .codex .cursor .gemini .opencode .windsurf .mcp.json .cursorrules .aider.conf.yml "
     "opencode.json opencode.jsonc claude.md agents.md gemini.md"},
});

// Entries of a git directory that git reads only as data.
constexpr std::string_view kPlainGitEntries =
    "objects refs logs lfs rr-cache reftable branches index packed-refs shallow description gc.log "
    "gc.pid head orig_head fetch_head merge_head merge_msg merge_mode merge_rr auto_merge "
    "squash_msg "
    "commit_editmsg tag_editmsg cherry_pick_head revert_head rebase_head bisect_log bisect_start "
    "bisect_terms bisect_names bisect_expected_rev bisect_ancestors_ok";

bool contains_name(std::string_view names, std::string_view name) {
  for (size_t at = names.find(name); at != std::string_view::npos; at = names.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' '))
      return true;
  }
  return false;
}

}  // namespace

// Names are compared in lower case, because some file systems ignore case.
std::string_view risk_of_path(std::string_view path) {
  const std::string lowered = lower_case(path);
  if (base_name(lowered) == ".git") return "it points git to another repository";
  if (("/" + lowered).find("/.git/") != std::string::npos)
    return "git may treat it as part of a repository";
  if (is_within(lowered, ".github/workflows") || lowered == ".gitlab-ci.yml") return "CI runs it";
  if (lowered.ends_with(".code-workspace")) return "an editor runs it";
  for (const std::string_view name : split(lowered, '/')) {
    // Installed packages contain hundreds of editor settings files, and no tool loads them from
    // there.
    if (name == "node_modules" || name == "site-packages") break;
    for (const RiskyNames& risky : kRisky) {
      if (contains_name(risky.names, name)) return risky.why;
    }
  }
  return {};
}

std::string_view risk_in_git_directory(std::string_view path) {
  const std::string lowered = lower_case(path);
  const std::string_view first = std::string_view(lowered).substr(0, lowered.find('/'));
  if (first == "hooks") return lowered.ends_with(".sample") ? "" : "a git hook";
  if (first == "config" || first == "config.worktree") return "git's configuration";
  if (lowered.starts_with("objects/info/") && lowered.ends_with("alternates")) {
    return "it points git to another repository";
  }
  const bool plain = contains_name(kPlainGitEntries, first) || first.starts_with("sharedindex.") ||
                     lowered == "info/exclude" || lowered == "info/refs";
  return plain ? "" : "git acts on it";
}

bool leads_outside(std::string_view path, std::string_view workspace,
                   const std::function<std::optional<std::string>(const std::string&)>& read_link) {
  constexpr int kMaxLinks = 40;
  std::string place(parent_of(path));
  std::string rest(base_name(path));
  for (int links = 0; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (place.empty()) return true;
      place.resize(parent_of(place).size());
    } else if (const std::optional<std::string> target = read_link(join(place, name))) {
      const bool absolute = target->starts_with('/');
      if (++links > kMaxLinks || (absolute && !is_within(*target, workspace))) return true;
      if (absolute) place.clear();
      rest = join(absolute ? relative_to(*target, workspace) : *target, rest);
    } else {
      place = join(place, name);
    }
  }
  return false;
}

}  // namespace cordon::workspace
