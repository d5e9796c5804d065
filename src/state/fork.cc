#include "state/fork.h"

#include <algorithm>

#include "base/error.h"
#include "plan/fork_layers.h"
#include "state/fork_layers.h"
#include "state/git_marks.h"
#include "state/home_entries.h"
#include "state/imports.h"
#include "state/kept_options.h"
#include "state/logins.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

std::vector<std::string> layers_in_trees(FdRef sandbox) {
  std::vector<std::string> names;
  const Fd all = try_open(sandbox, "trees", kOpenDirectory);
  for (DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    if (std::ranges::count(kTreeNames, entry.name) == 0) names.push_back(std::move(entry.name));
  }
  return names;
}

// An engine's copy of an image has later changes than the upper layer.
std::vector<std::string> parts_to_share(FdRef sandbox) {
  std::vector<std::string> parts = layers_in_trees(sandbox);
  std::erase_if(parts, [&](const std::string& name) {
    if (name == plan::kServedPart) return false;
    return !name.starts_with("image-") || name.ends_with(plan::kImageCopySuffix) ||
           try_stat(sandbox, join("trees", name + plan::kImageCopySuffix));
  });
  parts.emplace_back(plan::kHomePart);
  return parts;
}

void copy_files(const SandboxDirectory& directory, Staging& staging, const SandboxDirectory& fork,
                const std::vector<std::string>& shared) {
  copy_subordinate_record(directory.fd(), fork.fd());
  const auto lent = find_lent_ids(directory.fd());
  make_directory(fork.fd(), "trees", S_IRWXU);
  for (const workspace::StagedTree& tree : staging.trees()) {
    tree.look({staging.status().run_started});
    workspace::clone_tree(tree,
                          fmt::format("{}/trees/{}", fork.path(), base_name(tree.storage_path())),
                          lent ? std::optional(lent->second) : std::nullopt);
  }
  remove_tree(fork.fd(), plan::kHomePart);
  inherit_fork_layers(directory, fork);
  for (const std::string& part : shared) share_with_fork(directory, fork, part);
  for (const std::string& name : layers_in_trees(directory.fd())) {
    workspace::clone_image_layer(open_file(directory.fd(), "trees", kOpenDirectory), name,
                                 open_file(fork.fd(), "trees", kOpenDirectory));
  }
  for (const char* file : {plan::kHomePart, kHomeEntriesFile, kImportsFile, kLoginFilesList,
                           kPolicyFiles, kLastOptionsFile, kMoveFile, kLastSubordinateIdsFile}) {
    if (!stat_entry(fork.fd(), file)) workspace::copy_tree(directory.fd(), file, fork.fd(), file);
  }
  if (!staging.trees().empty())
    workspace::copy_tree(directory.fd(), kMarksFile, fork.fd(), kMarksFile);
}

}  // namespace

// Until the copy is complete, the fork has Lifetime::one_run, so it is cleaned up after a crash.
void fork_sandbox(const StateDirectory& state, const SandboxDirectory& directory, Staging& staging,
                  const policy::SandboxName& name, const ForkOptions& options) {
  std::optional<SandboxDirectory> fork =
      SandboxDirectory::create(state, name, directory.workspace(), Lifetime::one_run);
  if (!fork) fail("a sandbox named {} exists already; choose another name", name.text());
  try {
    const std::vector<std::string> shared =
        options.shares ? parts_to_share(directory.fd()) : std::vector<std::string>();
    // A layer needs the true owners, which a stopped sandbox's files do not have.
    const bool lends =
        !find_lent_ids(directory.fd()) && try_stat(directory.fd(), kLastSubordinateIdsFile) &&
        std::ranges::any_of(
            shared, [&](const std::string& part) { return is_worth_sharing(directory, part); });
    if (lends) lend_files_as_last_time(directory.fd());
    enter_subordinate_namespace(directory.fd());
    copy_files(directory, staging, *fork, shared);
    if (lends) reclaim_subordinate_files(directory.fd());
    options.on_copied();
    reclaim_subordinate_files(fork->fd());
    adopt_status(*fork, staging.status(), Lifetime::lasting, options.flushes);
    if (staging.status().run_started != 0) Staging(*fork).settle();
    options.adjust(*fork);
  } catch (const Error& error) {
    fork->remove();
    fail("cannot copy the files of {}: {}", directory.name().text(), error.what());
  }
}

}  // namespace cordon::state
