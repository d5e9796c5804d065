// Walks and removes trees that a workload wrote, which may have any depth, any modes, and symlinks
// to anywhere. Nothing here follows a symlink.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sys/files.h"

namespace cordon {
inline namespace sys {

// A walk keeps descriptors open for each level. This depth keeps it within the default
// RLIMIT_NOFILE of 1,024.
inline constexpr int kMaxTreeDepth = 400;
// The name prefix of a temporary directory that holds another's contents while the guest rebuilds
// that one for a rename.
inline constexpr std::string_view kSparePrefix = ".cordon-rename.";

// Throws ELOOP past kDeepestTree.
void check_depth(int depth, std::string_view path);

// For its lifetime, adds the mode bits that the owner needs to read a file, or to list and search a
// directory.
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

// These access entries that the caller owns regardless of their modes, adding permission bits
// briefly if necessary. A missing entry gives an empty result; any other failure throws.
std::optional<Stat> stat_own(FdRef directory, const std::string& name);
Fd open_own(FdRef directory, std::string_view path, int flags);

// Calls `visit` for each entry beneath `root`, with a directory before its contents. The contents
// are skipped if `visit` returns false. An entry that vanishes meanwhile is ignored.
using TreeCallback = std::function<bool(FdRef directory, const std::string& name,
                                        const std::string& path, const Stat& status)>;
void walk_tree(FdRef root, const TreeCallback& visit);

// Removes a file, or a tree of any depth. Succeeds if it is not there.
void remove_tree(FdRef directory, const std::string& name);

}  // namespace sys
}  // namespace cordon
