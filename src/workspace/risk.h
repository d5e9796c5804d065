// Which changes could run code on the host, or lead out of the workspace, once they are applied.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace cordon::workspace {

inline constexpr std::string_view kLinksOutside = "it links out of the workspace";
inline constexpr std::string_view kNamedByGitConfig =
    "your git config or a symlink makes it a hook or config file";

// Why writing `path` in a work tree is risky; empty if it is not.
std::string_view risk_of_path(std::string_view path);

// Like risk_of_path, for a path relative to a git directory.
std::string_view risk_in_git_directory(std::string_view path);

// Whether the symlink at `path` resolves to outside the workspace. `read_link` returns a path's
// symlink target as it will be after the apply, or nullopt if the path is not a symlink.
bool leads_outside(std::string_view path, std::string_view workspace,
                   const std::function<std::optional<std::string>(const std::string&)>& read_link);

}  // namespace cordon::workspace
