#include "state/fork.h"

#include <algorithm>

#include "base/error.h"
#include "state/git_marks.h"
#include "state/home_entries.h"
#include "state/imports.h"
#include "state/kept_options.h"
#include "state/logins.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

void copy_files(const SandboxDirectory& directory, Staging& staging, const SandboxDirectory& fork) {
  make_directory(fork.fd(), "trees", S_IRWXU);
  for (const workspace::StagedTree& tree : staging.trees()) {
    tree.look({staging.status().run_started});
    workspace::clone_tree(tree,
                          fmt::format("{}/trees/{}", fork.path(), base_name(tree.storage_path())));
  }
  const Fd all = try_open(directory.fd(), "trees", kOpenDirectory);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    if (std::ranges::count(kTreeNames, entry.name) == 0)
      workspace::clone_image_layer(all, entry.name, open_file(fork.fd(), "trees", kOpenDirectory));
  }
  remove_tree(fork.fd(), "home");
  for (const char* file : {"home", kHomeEntriesFile, kImportsFile, kLoginFilesList, kPolicyFiles,
                           kLastOptionsFile, kMoveFile})
    workspace::copy_tree(directory.fd(), file, fork.fd(), file);
  if (!staging.trees().empty())
    workspace::copy_tree(directory.fd(), kMarksFile, fork.fd(), kMarksFile);
}

}  // namespace

// Until the copy is complete, the fork has Lifetime::one_run, so it is cleaned up after a crash.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name, const std::function<void()>& on_copied,
                  const std::function<void(SandboxDirectory& fork)>& adjust) {
  std::optional<SandboxDirectory> fork =
      SandboxDirectory::create(state, name, directory.workspace(), Lifetime::one_run);
  if (!fork) fail("a sandbox named {} exists already; choose another name", name.text());
  try {
    copy_files(directory, staging, *fork);
    on_copied();
    adopt_status(*fork, staging.status(), Lifetime::lasting);
    if (staging.status().run_started != 0) Staging(*fork).settle();
    adjust(*fork);
  } catch (const Error& error) {
    fork->remove();
    fail("cannot copy the files of {}: {}", directory.name().text(), error.what());
  }
}

}  // namespace cordon::state
