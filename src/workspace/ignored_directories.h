// The directories of a tree that the host's git ignores, and in which it tracks nothing.
#pragma once

#include <optional>
#include <string_view>

#include "workspace/git/ignore.h"
#include "workspace/git/tracked.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

class IgnoredDirectories {
 public:
  // With `adds_packages`, node_modules and the like count too. A project that was begun inside has
  // no .gitignore on the host yet.
  IgnoredDirectories(const StagedTree& tree, bool adds_packages);

  // The outermost one that is `directory` or contains it. Empty if there is none.
  std::string_view around(std::string_view directory);
  // Whether git ignores this file, and does not track it.
  bool has_file(std::string_view path);

 private:
  std::optional<GitIgnore> ignore_;
  TrackedFiles tracked_;
  bool adds_packages_;
};

}  // namespace cordon::workspace
