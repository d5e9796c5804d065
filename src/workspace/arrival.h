// One path that the host has changed, on its way into a private tree.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/git/index.h"
#include "workspace/scan.h"

namespace cordon::workspace {

struct Arrival {
  enum class Action {
    wait,  // the tree and its manifest stay as they are, until a later refresh
    note,  // only the manifest changes
    omit,  // the tree must not have it
    remove,
    copy,
    share,  // the host's own version shows through the overlay
  };

  Sighting host;
  ManifestEntry before;
  Action action = Action::wait;
  ManifestEntry after;   // complete once the action has been carried out
  int64_t new_time = 0;  // the copy's mtime, unless it keeps the host's

  // These are set when a file is fetched.
  std::string draft;
  bool is_in_place = false;         // the file was made in the tree itself, and not as a draft
  std::unique_ptr<GitIndex> index;  // an index is written last, with the tree's stamps in it

  [[nodiscard]] const std::string& path() const { return host.path; }
  // Whether the tree's version was discarded, or never fetched; such a path does not wait.
  [[nodiscard]] bool is_owed() const {
    return before.has(ManifestEntry::wanted) && !before.base.exists();
  }
};

// In path order.
using Arrivals = std::vector<Arrival>;

}  // namespace cordon::workspace
