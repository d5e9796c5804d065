#include "plan/git_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"

namespace cordon::plan {
namespace {

// A file name in kOwnDirectory.
constexpr const char* kGitIgnoreName = "gitignore";

struct GitFiles {
  std::string config;
  std::string ignored;  // the user's patterns and what the plan hides; may be empty
};

// A line for a git ignore file that matches this one path.
std::string ignore_line(std::string_view path) {
  std::string line = "/" + escape_glob(path);
  std::ranges::replace_if(
      line, [](char letter) { return letter == '\n' || letter == '\r'; }, '?');
  if (line.ends_with(' ')) line.insert(line.size() - 1, "\\");
  return line + "\n";
}

GitFiles plan_git_files(const GitSettings& git, const Plan& plan) {
  std::string ignored = git.ignored;
  for (const HiddenFromGit& hidden : plan.hidden_from_git) {
    if (!ignored.empty() && !ignored.ends_with('\n')) ignored += '\n';
    for (const std::string& path : hidden.paths) ignored += ignore_line(path);
  }
  // Without mounts, this file is used as GIT_CONFIG_SYSTEM, so it must include the real one.
  const bool has_mounts = plan.backend.traits.view != FileView::rules;
  std::string config = has_mounts ? "[user]\n" : "[include]\npath = /etc/gitconfig\n[user]\n";
  if (!git.name.empty()) config += fmt::format("name = {}\n", quote_git_value(git.name));
  if (!git.email.empty()) config += fmt::format("email = {}\n", quote_git_value(git.email));
  if (!ignored.empty()) {
    const std::string file = join(kOwnDirectory, kGitIgnoreName);
    config += fmt::format("[core]\nexcludesFile = {}\n",
                          has_mounts ? file : quote_git_value(plan.scratch + file));
  }
  // In a sparse checkout, git would unmark a hidden file because its mask is present.
  if (!plan.hidden_from_git.empty()) config += "[sparse]\nexpectFilesOutsideOfPatterns = true\n";
  return {std::move(config), std::move(ignored)};
}

}  // namespace

void add_git_settings(const policy::Policy& /*policy*/, const Facts& facts, MountTree& tree) {
  const GitFiles files = plan_git_files(facts.git, tree.plan());
  if (!files.ignored.empty())
    tree.add_file(join(kOwnDirectory, kGitIgnoreName), files.ignored, "what git ignores");
  const std::string config_file = join(kOwnDirectory, "gitconfig");
  tree.add_file(config_file, files.config, "git's user name and address");
  const std::string in_home = join(facts.place.caller.home.path, ".gitconfig");
  if (tree.mounts().contains(in_home)) return;
  tree.add_seed(in_home, fmt::format("[include]\n\tpath = {}\n", config_file), "git's settings");
}

}  // namespace cordon::plan
