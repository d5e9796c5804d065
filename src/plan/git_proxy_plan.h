// The settings that make git inside call the git proxy, or name the option that would let it.
#pragma once

#include <optional>
#include <string>

#include "plan/mount_tree.h"

namespace cordon::plan {

// Each is the text of a config file.
struct GitProxyConfig {
  std::string everywhere;
  std::string in_repository;
};

// Also completes Plan::git.
GitProxyConfig plan_git_proxy(const Facts& facts, MountTree& tree);

// Plan::inside_path, while the mounts are still being chosen.
std::string path_inside(const std::string& path, MountTree& tree);
// The path inside for a directory of this name in a private /dev/shm or /tmp, if there is one.
std::optional<std::string> private_directory(std::string_view name, MountTree& tree);

}  // namespace cordon::plan
