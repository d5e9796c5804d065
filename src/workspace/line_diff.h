// The difference between two texts, by lines.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace cordon {

struct DiffLine {
  char mark;              // ' ', '-' or '+'
  std::string_view text;  // with its line end, if it has one
};

struct Hunk {
  size_t old_start = 0;  // these two count from 0
  size_t new_start = 0;
  std::vector<DiffLine> lines;
};

// With three lines of context. Very large rewrites get a correct diff that is not the shortest.
std::vector<Hunk> diff_lines(std::string_view before, std::string_view after);

}  // namespace cordon
