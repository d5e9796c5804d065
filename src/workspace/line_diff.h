// Line-based diffs of texts. The search for the lines in common is done by the user's git.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::workspace {

struct DiffLine {
  char mark;              // ' ', '-' or '+'
  std::string_view text;  // includes the newline, if there is one
};

struct Hunk {
  size_t old_start = 0;  // both starts are zero-based
  size_t new_start = 0;
  std::vector<DiffLine> lines;
};

struct TextChange {
  std::string before;
  std::string after;
};

// Returns the hunks of each change, with three lines of context. They point into `changes`. One git
// process serves the whole batch. On a host without git the hunks are still correct, but may
// replace lines that could have been kept.
std::vector<std::vector<Hunk>> diff_lines(std::span<const TextChange> changes);

}  // namespace cordon::workspace
