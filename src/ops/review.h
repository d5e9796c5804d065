// Changes as a person reviews them, and actions on exactly the versions that they were shown.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/sandbox.h"
#include "workspace/selection.h"

namespace cordon::ops {

// One line of a listing: a single change, or a git-ignored path with all the changes beneath it.
struct Item {
  const workspace::Change* change;
  std::string folded;  // the ignored path; empty for a single change
  size_t files = 0;

  [[nodiscard]] char status() const;
  [[nodiscard]] std::string label() const;
  // For an ignored path: "node_modules/ (1200 files that git ignores)".
  [[nodiscard]] std::string folded_line() const;
  // Unique in a listing, and plain ASCII whatever bytes the path has.
  [[nodiscard]] std::string id() const;
  // The indexes of the changes that it stands for, in the set that it was listed from.
  [[nodiscard]] std::vector<size_t> members(const workspace::ChangeSet& set) const;
};

// Omits git's internal files. Each ignored path is folded into one item, unless `unfolds` returns
// true for it.
std::vector<Item> list_items(const workspace::ChangeSet& set,
                             const std::function<bool(std::string_view)>& unfolds);

// For each of `items` that cannot be applied, or discarded, alone: the others that it needs. Both
// are indexes into `items`.
std::map<size_t, std::set<size_t>> needs_of(const std::vector<Item>& items,
                                            const workspace::ChangeSet& set,
                                            workspace::Action action);

// The hunks that can be applied one by one. Empty if the change can only be taken whole.
std::vector<workspace::Hunk> separable_hunks(workspace::Differ& differ,
                                             const workspace::Change& change);

// Narrows `request` to these versions of the `accepted` changes, which has an entry for each of
// `set`. Set `request.accepts_git` first.
void accept_only(ApplyRequest& request, const workspace::ChangeSet& set,
                 const std::vector<bool>& accepted);

// The Error code that means that something is no longer as it was shown.
inline constexpr int kOutdated = ESTALE;

// These two come from stat data, so they are cheap for a long list.
std::string version_of(const Item& item, const workspace::ChangeSet& set);
// Empty if the sandbox has changed none of git's refs and internal files.
std::string git_version_of(const workspace::ChangeSet& set);
// Covers what the sandbox has staged in git's indexes, and not their cached stat data.
std::string version_of_indexes(const workspace::ChangeSet& set);

// What there is to show of an item.
struct Content {
  enum class Kind : uint8_t { none, text, image, binary };
  Kind kind = Kind::none;
  std::vector<workspace::Hunk> hunks;  // valid until the differ is used again
  workspace::TextChange images;        // a side that is missing, or no picture, is empty
  // `version_of`, and a digest of the above. A write through a shared mapping need not change a
  // file's stat data.
  std::string version;
};
Content content_of(const Item& item, const workspace::ChangeSet& set, workspace::Differ& differ);

struct ShownFile {
  std::string id;
  std::string version;                       // of either kind
  std::optional<std::vector<size_t>> hunks;  // if missing, all of the file
  std::optional<workspace::OnConflict> resolution;
};

struct Shown {
  std::vector<ShownFile> files;
  std::string git_version;  // if empty, git's state is left alone
};

// Both compare the versions while the sandbox is locked or paused. If one differs, they throw
// kOutdated and have written nothing. They also refuse a change without those that it needs.
ApplyResult apply_shown(Sandbox& sandbox, const Shown& shown, ApplyRequest request);
Discarded discard_shown(Sandbox& sandbox, const Shown& shown);

}  // namespace cordon::ops
