// Compares the three versions of a path by content: the host's, the sandbox's, and their base.
#pragma once

#include <string>

#include "workspace/base_store.h"
#include "workspace/git/scratch.h"
#include "workspace/screen.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// A larger file is never merged.
inline constexpr size_t kMaxMergedBytes = 16 << 20;

// A running sandbox has changed a file since its changes were listed.
class SandboxChanged : public Error {
 public:
  explicit SandboxChanged(const std::string& path)
      : Error(fmt::format("the sandbox's version of {} changed meanwhile", path)) {}
};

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

  // These two return the path's entry with another base, and keep that base's content. In the
  // first, the sandbox's version has reached the host in some form, so the host's arrives next.
  // With `text`, only that much of it has.
  ManifestEntry with_own_version_as_base(const std::string& path,
                                         const std::optional<std::string>& text = std::nullopt);
  ManifestEntry with_hosts_version_as_base(const std::string& path);
  // The same for a version that neither side may have. Without `text`, the base lacks the path.
  ManifestEntry with_base(const std::string& path, uint32_t mode,
                          const std::optional<std::string>& text);

  // The host's file as the sandbox would be given it, or its symlink's target.
  std::optional<std::string> screened_host_text(const std::string& path,
                                                size_t limit = kMaxMergedBytes);

  [[nodiscard]] const StagedTree& tree() const { return tree_; }
  [[nodiscard]] const StagedTree& workspace() const { return workspace_; }
  [[nodiscard]] GitPlace git_place() const { return workspace_.git_place(); }
  [[nodiscard]] bool is_index(std::string_view path) const;
  bool is_readable_on_host(const std::string& path);

  TreeReader& host() { return host_; }
  TreeReader& staged() { return staged_; }

  const Screen screen;

 private:
  void set_base_content(const std::string& path, const std::optional<std::string>& text,
                        ManifestEntry& entry);
  [[nodiscard]] bool is_base_of_refs(const std::string& path, const ManifestEntry& entry) const;
  bool is_as_host(const std::string& path, const ManifestEntry& entry, const Stamp& now);
  bool is_at_base(const std::string& path, const ManifestEntry& entry);
  bool is_marked_base_index(const std::string& path, const ManifestEntry& entry);

  const StagedTree& tree_;
  const StagedTree& workspace_;
  TreeReader host_{tree_.host()};
  TreeReader staged_ = tree_.reader();
  BaseWriter bases_{tree_};
};

// Special files are never applied, so they count as missing.
inline Stamp applicable(const Stamp& stamp) { return stamp.is_special() ? Stamp{} : stamp; }

}  // namespace cordon::workspace
