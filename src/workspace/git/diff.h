// Compares sequences of numbers with `git diff`. Git gets only the numbers, so no byte that a
// workload wrote reaches it or its temporary files.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace cordon::workspace {

struct SequencePair {
  std::vector<uint32_t> before;
  std::vector<uint32_t> after;
};

// The elements from `start` up to, but not including, `end`.
struct IndexRange {
  size_t start = 0;
  size_t end = 0;
};

struct Replacement {
  size_t pair = 0;  // an index into the argument of git_diff
  IndexRange before;
  IndexRange after;
};

// The elements outside the replacements are the same on both sides. Returns nullopt if the host has
// no git, or no room for the temporary files.
std::optional<std::vector<Replacement>> git_diff(std::span<const SequencePair> pairs);

}  // namespace cordon::workspace
