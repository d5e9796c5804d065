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
// The start of the name of a folder that holds another's content while that is being rebuilt.
inline constexpr std::string_view kSparePrefix = ".cordon-rename.";

// Throws ELOOP past kDeepestTree.
void check_depth(int depth, std::string_view path);

// Lets the owner read a file or search a folder for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(FdRef entry);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  FdRef entry_;
  mode_t mode_;
  bool raised_;
};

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
