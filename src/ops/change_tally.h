// How many changes and changed lines a sandbox holds, for a listing. Counting reads every changed
// file, so the result is stored, with a key that tells whether it is still right.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "state/sandbox_directory.h"

namespace cordon::ops {

struct ChangeTally {
  static constexpr uint8_t kVersion = 1;
  std::string key;
  int64_t counted = 0;  // when
  uint64_t changes = 0;
  bool has_lines = false;  // not if there is too much to read
  uint64_t lines_added = 0;
  uint64_t lines_removed = 0;

  static auto fields(auto& self) {
    return std::tie(self.key, self.counted, self.changes, self.has_lines, self.lines_added,
                    self.lines_removed);
  }
};

std::optional<ChangeTally> stored_tally(const state::SandboxDirectory& directory);
// Whether `tally` is that of a sandbox which no run has touched since it got this status.
bool is_tally_of(const ChangeTally& tally, const state::Status& status);
// Counts, and stores the result. Needs no lock. Returns nullopt if the changes cannot be listed.
std::optional<ChangeTally> tally_changes(state::SandboxDirectory& directory);

}  // namespace cordon::ops
