// Formats staged changes for a person to review.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/sandbox.h"
#include "workspace/patch.h"

namespace cordon::cli {

// One line of a listing: a single change, or a git-ignored path with all the changes beneath it.
struct Item {
  const workspace::Change* change;
  std::string folded;  // the ignored path; empty for a single change
  size_t files = 0;

  [[nodiscard]] char status() const;
  [[nodiscard]] std::string label() const;
  // For an ignored path: "node_modules/ (1200 files that git ignores)".
  [[nodiscard]] std::string folded_line() const;
};

// Omits git's internal files. Each ignored path is folded into one item, unless `unfolds` returns
// true for it.
std::vector<Item> list_items(const workspace::ChangeSet& set,
                             const std::function<bool(std::string_view)>& unfolds);

// On a terminal, the patch is coloured and control characters are escaped. Returns false if a patch
// cannot express the change.
bool print_patch(workspace::Differ& differ, const workspace::Change& change);
void print_hunk(const workspace::Hunk& hunk);
// Prints the parts of a merged text that lie between conflict markers.
void print_conflicts(std::string_view marked);

}  // namespace cordon::cli
