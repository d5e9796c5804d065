// A line-based diff of two texts.
#pragma once

#include <cstddef>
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

// Hunks have three lines of context. A very large rewrite gets a correct but not minimal diff.
std::vector<Hunk> diff_lines(std::string_view before, std::string_view after);

}  // namespace cordon::workspace
