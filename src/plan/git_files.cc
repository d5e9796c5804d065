#include "plan/git_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"

namespace cordon::plan {
namespace {

// A line for a git ignore file that matches this one path.
std::string ignore_line(std::string_view path) {
  std::string line = "/" + escape_glob(path);
  std::ranges::replace_if(
      line, [](char letter) { return letter == '\n' || letter == '\r'; }, '?');
  if (line.ends_with(' ')) line.insert(line.size() - 1, "\\");
  return line + "\n";
}

}  // namespace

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

}  // namespace cordon::plan
