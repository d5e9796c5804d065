// The mounts of a plan while they are being chosen. Of two with the same target, the later wins.
#pragma once

#include "plan/pins.h"

namespace cordon::plan {

class MountTree {
 public:
  explicit MountTree(Plan& plan) : plan_(plan) {}

  void add(Mount mount);
  void add_all(std::vector<Mount> mounts);
  void add_links(const std::vector<Link>& links);
  // Also adds the symlinks that lead to `path`.
  void add_host(Mount::Kind kind, const ResolvedPath& path, MountReason reason,
                bool writable = false);
  void add_file(const std::string& target, std::string content, MountReason reason);
  void add_seed(const std::string& target, std::string content, MountReason reason);
  // The path is hidden from a staged tree even where another mount covers it, because the command
  // can rename the directory that contains that mount.
  void hide(const std::string& path, const HiddenPath& hidden, MountReason reason);

  Mount* mount_containing(std::string_view path) { return find_mount_containing(mounts_, path); }
  [[nodiscard]] bool has_mount_within(const std::string& path) const;
  // Whether `mount` is a host directory or a staged one. It may be null.
  [[nodiscard]] bool shows_host(const Mount* mount) const;
  [[nodiscard]] bool has_mounts() const { return plan_.jail.has_mounts; }
  [[nodiscard]] std::optional<Owner> idmap_owner_of(Owner on_disk) const;

  [[nodiscard]] const MountsByTarget& mounts() const { return mounts_; }
  Plan& plan() { return plan_; }

 protected:
  Plan& plan_;
  MountsByTarget mounts_;
};

}  // namespace cordon::plan
