#include "runtime/hidden_history.h"

#include "base/error.h"
#include "base/text.h"
#include "plan/host/git_directories.h"
#include "plan/path_access.h"
#include "remote/tool.h"
#include "workspace/git/index.h"

namespace cordon::runtime {

namespace {

// The workload can edit the sandbox's copy of git's index, so the host's index is checked too.
void add_tracked_on_host(const plan::Plan& plan, const plan::HiddenFromGit& hidden,
                         workspace::PathSet& tracked) {
  const std::optional<std::string> directory = plan::find_git_directory(hidden.work_tree);
  if (!directory || !plan::access_to(*directory, plan).shows_host) return;
  const std::optional<std::string> bytes =
      try_read_file(kCurrentDirectory, join(*directory, "index"));
  if (!bytes && errno == ENOENT) return;
  const std::optional<workspace::GitIndex> index = workspace::GitIndex::parse(bytes.value_or(""));
  if (!index) {
    fail(
        "cannot tell whether git tracks a hidden file, as the index in {} cannot be read; add "
        "--hide .git, or accept that with --backend-option send-history=true",
        *directory);
  }
  const workspace::PathSet paths(hidden.paths.begin(), hidden.paths.end());
  for (const workspace::GitIndex::Entry& entry : index->entries) {
    if (is_within_any(entry.path, paths)) tracked.insert(join(hidden.work_tree, entry.path));
  }
}

// The command prints "ID PATH" for each version of the paths on its standard input. Unlike `git
// log`, rev-list ignores the repository's settings, and shows what a merge or a root commit adds.
// Without --full-history it would skip a merged branch, and a stash's untracked files.
std::vector<std::string> search_command() {
  return {"git",
          "--literal-pathspecs",
          "--no-replace-objects",
          "rev-list",
          "--objects",
          "--full-history",
          "--all",
          "--reflog",
          "--ignore-missing",
          "ORIG_HEAD",
          "FETCH_HEAD",
          "MERGE_HEAD",
          "--stdin"};
}

}  // namespace

void check_history_may_be_sent(const plan::Plan& plan, workspace::PathSet tracked) {
  if (remote::option_of(plan, "send-history") == "true") return;
  for (const plan::HiddenFromGit& hidden : plan.hidden_from_git)
    add_tracked_on_host(plan, hidden, tracked);
  if (tracked.empty()) return;
  fail(
      "git tracks the hidden {}, so it would leave this machine in git's history; add --hide .git, "
      "or accept that with --backend-option send-history=true",
      *tracked.begin());
}

void warn_of_history(const plan::Plan& plan, workspace::PathSet tracked,
                     supervisor::Supervisor& supervisor, const workspace::Notify& notify) {
  const std::chrono::seconds timeout = plan.supervision.internal_command_timeout;
  for (const plan::HiddenFromGit& hidden : plan.hidden_from_git) {
    workspace::PathSet unknown;
    std::string request = "--\n";
    for (const std::string& path : hidden.paths) {
      if (tracked.contains(join(hidden.work_tree, path)) || path.find('\n') != std::string::npos)
        continue;
      unknown.insert(path);
      request += path + "\n";
    }
    if (unknown.empty()) continue;
    const Clock::time_point start = Clock::now();
    const std::optional<std::string> answer = supervisor.run_internal(
        search_command(), plan.inside_path(hidden.work_tree), request, timeout);
    if (!answer && Clock::now() - start >= timeout) {
      notify(
          "git's history is too long to search for the hidden files; an old commit may show them");
    } else if (const auto directory = plan::find_git_directory(hidden.work_tree);
               !answer && directory && plan::access_to(*directory, plan).shows_host) {
      notify(plan.remote
                 ? "warning: git's history was sent, and git there cannot search it for the "
                   "hidden files"
                 : "warning: git in the sandbox cannot search its history for the hidden "
                   "files; an old commit may show them");
    }
    const std::string objects = answer.value_or("");
    for (const std::string_view line : split(objects, '\n')) {
      const size_t space = line.find(' ');
      std::string_view path = space == std::string_view::npos ? "" : line.substr(space + 1);
      while (!path.empty() && !unknown.contains(path)) path = parent_of(path);
      if (!path.empty()) tracked.insert(join(hidden.work_tree, path));
    }
  }
  if (tracked.empty()) return;
  notify(fmt::format(
      "warning: git's history still shows the hidden {}{}, and the command can read that",
      relative_to(*tracked.begin(),
                  is_within(*tracked.begin(), plan.workspace) ? plan.workspace : "/"),
      tracked.size() > 1 ? fmt::format(" and {} more", tracked.size() - 1) : ""));
}

}  // namespace cordon::runtime
