// Trees that a workload wrote: any depth, any mode, links to anywhere. Nothing here follows a link.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sys/files.h"

namespace cordon {

// Walks hold descriptors for each level, and stay within the usual limit of 1,024 this way.
inline constexpr int kDeepestTree = 400;
// Throws ELOOP past kDeepestTree.
void check_depth(int depth, std::string_view path);

// These reach entries of the caller's own whatever their modes, which they raise for a moment if
// they must. A missing entry gives nothing; any other failure throws.
std::optional<Stat> stat_own(FdRef folder, const std::string& name);
Fd open_own(FdRef folder, std::string_view path, int flags);

// Calls `visit` for each entry beneath `root`, a folder before its content, which is skipped if
// `visit` returns false. An entry that vanishes meanwhile is passed over.
using Visitor = std::function<bool(FdRef folder, const std::string& name, const std::string& path,
                                   const Stat& status)>;
void walk_tree(FdRef root, const Visitor& visit);

// Removes a file, or a tree of any depth. Succeeds if it is not there.
void remove_tree(FdRef folder, const std::string& name);

}  // namespace cordon
