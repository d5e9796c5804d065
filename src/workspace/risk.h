// Which changes could run code on the host, or lead out of the workspace, once they are applied.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// Why writing `path` in a work tree is risky; empty if it is not.
std::string_view risk_of_path(std::string_view path);

// The same for a path inside a git folder, relative to that folder.
std::string_view risk_in_git_folder(std::string_view path);

// Whether following the link at `path` leaves the workspace. `read_link` gives the text of any link
// there, as the tree will be.
bool leads_outside(std::string_view path, std::string_view workspace,
                   const std::function<std::optional<std::string>(const std::string&)>& read_link);

}  // namespace cordon
