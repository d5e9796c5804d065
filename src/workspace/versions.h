// Compares the three versions of a path by content: the host's, the sandbox's, and their base.
#pragma once

#include <string>

#include "workspace/screen.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

class Versions {
 public:
  // `workspace` is the sandbox's first tree, which may be `tree` itself.
  Versions(const StagedTree& tree, const StagedTree& workspace)
      : screen(tree, workspace), tree_(tree), workspace_(workspace) {}

  // In these methods, `now` is the stamp of the host's version.

  // Clears the entry's `changed` flag if the sandbox's version equals the host's or the base, and
  // returns whether it did.
  bool reconcile(const std::string& path, ManifestEntry& entry, const Stamp& now);
  // Whether the host has the base's content, although it may have written the file again.
  bool host_is_at_base(const std::string& path, const ManifestEntry& entry, const Stamp& now);

  [[nodiscard]] bool is_index(std::string_view path) const;
  bool is_readable_on_host(const std::string& path);

  TreeReader& host() { return host_; }
  TreeReader& staged() { return staged_; }

  const Screen screen;

 private:
  bool is_as_host(const std::string& path, const ManifestEntry& entry, const Stamp& now);
  bool is_at_base(const std::string& path, const ManifestEntry& entry);
  bool is_marked_base_index(const std::string& path, const ManifestEntry& entry);

  const StagedTree& tree_;
  const StagedTree& workspace_;
  TreeReader host_{tree_.host()};
  TreeReader staged_ = tree_.reader();
};

// Special files are never applied, so they count as missing.
inline Stamp applicable(const Stamp& stamp) { return stamp.is_special() ? Stamp{} : stamp; }

}  // namespace cordon::workspace
