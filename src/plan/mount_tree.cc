#include "plan/mount_tree.h"

#include <algorithm>

namespace cordon::plan {

void MountTree::add(Mount mount) {
  mounts_.insert_or_assign(std::string(mount.target), std::move(mount));
}

bool MountTree::has_mount_within(const std::string& path) const {
  const auto next = mounts_.lower_bound(path);
  return next != mounts_.end() && is_within(next->first, path);
}

void MountTree::add_all(std::vector<Mount> mounts) {
  for (Mount& mount : mounts) add(std::move(mount));
}

void MountTree::add_links(const std::vector<Link>& links) {
  for (const Link& link : links)
    add({Mount::Kind::link, link.path, link.target, "a link on the way"});
}

void MountTree::add_host(Mount::Kind kind, const ResolvedPath& path, MountReason reason,
                         bool writable) {
  add_links(path.links);
  add({.kind = kind,
       .target = path.path,
       .source = path.path,
       .reason = reason,
       .writable = writable,
       .is_directory = path.is_directory(),
       .shifted_owner = idmap_owner_of(owner_of(path.status))});
}

void MountTree::add_file(const std::string& target, std::string content, MountReason reason) {
  add({.kind = Mount::Kind::file,
       .target = target,
       .source = std::move(content),
       .reason = reason,
       .is_directory = false});
}

void MountTree::add_seed(const std::string& target, std::string content, MountReason reason) {
  add({.kind = Mount::Kind::seed,
       .target = target,
       .source = std::move(content),
       .reason = reason,
       .writable = true,
       .is_directory = false});
}

void MountTree::hide(const std::string& path, const HiddenPath& hidden, MountReason reason) {
  for (StagedTreePlan& tree : plan_.trees) {
    if (is_within(path, tree.path)) tree.hidden.emplace_back(relative_to(path, tree.path));
  }
  const Mount* cover = mount_containing(path);
  const bool in_proc = is_within(path, "/proc");
  if (!in_proc && (cover == nullptr || cover->kind != Mount::Kind::host)) return;
  add({.kind = Mount::Kind::mask,
       .target = path,
       .reason = reason,
       .is_directory = hidden.is_directory,
       .optional = in_proc,
       .is_link = hidden.is_link});
}

bool MountTree::shows_host(const Mount* mount) const {
  return mount != nullptr &&
         (mount->kind == Mount::Kind::host ||
          std::ranges::count(plan_.trees, mount->target, &StagedTreePlan::path) > 0);
}

std::optional<Owner> MountTree::idmap_owner_of(Owner on_disk) const {
  return plan_.caller_is_root && has_mounts() ? std::optional(on_disk) : std::nullopt;
}

}  // namespace cordon::plan
