#include "plan/git_hooks_view.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon::plan {
namespace {

// Each file is shown by itself, as the directory may also hold credentials.
void show_git_hook(const ResolvedPath& hook, const Facts& facts, MountTree& tree) {
  if (!hook.exists() || exposure(hook.path, facts.place) ||
      is_within_any(hook.path, facts.hidden.paths))
    return;
  // Elsewhere, another machine may have no place to mount it.
  if (tree.plan().backend.is_remote() && !is_within(hook.path, facts.place.caller.home.path))
    return tree.plan().notices.push_back(
        fmt::format("git's hook {} is not sent, as it lies outside your home", hook.path));
  const auto is_free = [&](const std::string& path) {
    const Mount* cover = tree.mount_containing(path);
    return !tree.shows_host(cover) && (cover == nullptr || cover->kind != Mount::Kind::mask);
  };
  for (const Link& link : hook.links) {
    // A link such as /lib is the system's own business, in an image too.
    if (is_free(link.path) && parent_of(link.path) != "/") tree.add_links({link});
  }
  if (is_free(hook.path))
    tree.add_host(Mount::Kind::host, {hook.path, {}, 0, hook.status}, "a git hook of yours");
}

// The generated settings have all of the file that the sandbox may see.
void cover_git_file(const ResolvedPath& file, MountTree& tree) {
  constexpr const char* kReason = "holds git settings that stay outside";
  const Mount* cover = tree.mount_containing(file.path);
  if (!file.exists() || cover == nullptr || cover->kind != Mount::Kind::host ||
      (cover->reason.is_requested() && cover->target == file.path))
    return;
  tree.hide(file.path, {}, kReason);
}

}  // namespace

void add_git_hooks(const Facts& facts, MountTree& tree) {
  const GitFacts& git = facts.git;
  std::vector<std::string>& notices = tree.plan().notices;
  for (const ResolvedPath& hook : git.hooks) show_git_hook(hook, facts, tree);
  for (const ResolvedPath& file : git.unsafe_files) cover_git_file(file, tree);
  const auto is_shown = [&](const std::string& path) {
    return tree.shows_host(tree.mount_containing(path));
  };
  std::vector<std::string> hooks = git.user.hooks_left_out;
  std::erase_if(hooks, is_shown);
  if (!hooks.empty()) {
    notices.push_back(fmt::format(
        "git's hooks lack {}, which may hold a credential; --ro shows such a file all the same",
        first_few(std::move(hooks), 3)));
  }
  for (const std::string& file : git.user.untrusted_files) {
    const std::string directory = planted_in({file}, facts.place);
    if (is_shown(file) || directory.empty() || directory == facts.place.workspace.path) continue;
    notices.push_back(fmt::format(
        "git's settings lack {}, as an earlier sandbox could write {}; once you have checked that "
        "directory, remove {}/{}/{}",
        file, directory, facts.place.state_directory.path, kWritableDirectory,
        sha256_hex(directory)));
  }
}

}  // namespace cordon::plan
