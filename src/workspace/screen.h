// Decides which of the host's files a private tree gets as they are, masked, or not at all.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "masking/masking.h"
#include "workspace/git/tracked.h"
#include "workspace/manifest.h"

namespace cordon::workspace {

class StagedTree;

// No env or settings file is larger than this. One that is, is hidden.
inline constexpr size_t kMaxMaskedBytes = 1 << 20;

struct Verdict {
  bool is_guarded = false;  // another Screening, or git tracking the file, would change the verdict
  bool is_hidden = false;
  std::optional<std::string> masked;  // the content with placeholders, if it has any
};

// All methods are safe to call from several threads.
class Screen {
 public:
  // `workspace` is the sandbox's first tree, which may be `tree` itself.
  Screen(const StagedTree& tree, const StagedTree& workspace);
  // For a work tree that no sandbox has a copy of. `host` must outlive this object.
  Screen(const std::string& host_path, FdRef host, Screening screening);

  // Whether --hide names the path, or the file of which it is an editor's copy.
  [[nodiscard]] bool hides(const std::string& path) const;
  // Whether the name alone makes a file worth reading for `judge`.
  [[nodiscard]] bool is_suspect(const std::string& path) const;
  // The same, without regard to the symlinks that lead to it.
  [[nodiscard]] static bool has_suspect_name(const std::string& shown_path);
  // Whether a file of any name is worth reading for it.
  [[nodiscard]] static bool may_be_key(std::string_view path, size_t size);
  // `content` is nullopt for a regular file of more than kMaxMaskedBytes.
  [[nodiscard]] Verdict judge(const std::string& path,
                              std::optional<std::string_view> content) const;

  const TrackedFiles tracked;

 private:
  [[nodiscard]] masking::SecretFile classify(const std::string& path) const;
  [[nodiscard]] bool is_tracked(std::string_view path) const;

  const std::string host_path_;
  const std::string workspace_path_;
  const std::function<FdRef()> host_;
  const std::string shown_top_;  // ".git" for a git directory, or else empty
  const Screening screening_;
  mutable std::once_flag has_read_links_;
  mutable PathSet linked_env_files_;  // the targets of links such as ".env" at the top of the tree
};

}  // namespace cordon::workspace
