// Decides which of the host's files a private tree gets as they are, masked, or not at all.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "workspace/git/index.h"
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

  // Whether --hide names the path, or the file of which it is an editor's copy.
  [[nodiscard]] bool hides(const std::string& path) const;
  // Whether the name alone makes a file worth reading for `judge`.
  [[nodiscard]] bool is_suspect(const std::string& path) const;
  // `content` is nullopt for a regular file of more than kMaxMaskedBytes.
  [[nodiscard]] Verdict judge(const std::string& path,
                              std::optional<std::string_view> content) const;

 private:
  [[nodiscard]] bool is_tracked(std::string_view path) const;
  [[nodiscard]] const GitIndex* index_of(std::string_view work_tree) const;

  const StagedTree& tree_;
  const StagedTree& workspace_;
  const Screening screening_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::optional<GitIndex>, PathOrder> indexes_;  // by work tree
};

}  // namespace cordon::workspace
