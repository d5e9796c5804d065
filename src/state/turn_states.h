// The automatic checkpoints of a sandbox, in its directory "turns". Each is a numbered state that
// holds the sandbox's own changes to its trees. They share one ContentStore, and nothing with the
// user's checkpoints.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "state/sandbox_directory.h"
#include "workspace/content_store.h"
#include "workspace/own_changes.h"

namespace cordon::state {

inline constexpr const char* kTurnsDirectory = "turns";

using StateId = uint32_t;  // from 1

struct TurnState {
  std::vector<workspace::OwnChanges> trees;
  std::string options;    // of the start, as far as they decide what the trees hold
  std::string git_marks;  // the content of kMarksFile, which describes the saved indexes

  // From the manifests as they are.
  static TurnState of(const SandboxDirectory& directory,
                      std::span<const workspace::StagedTree> trees);
  // What `options` would be for these trees.
  [[nodiscard]] std::string options_of(std::span<const workspace::StagedTree> all) const;
  [[nodiscard]] bool is_same_as(const TurnState& other) const;
};

class TurnStates {
 public:
  explicit TurnStates(const SandboxDirectory& directory);

  // Returns nullopt if the state is missing or damaged.
  [[nodiscard]] std::optional<TurnState> load(StateId id) const;
  // The directory with one tree's bases at that time.
  [[nodiscard]] Fd open_bases(StateId id, size_t tree) const;
  workspace::ContentStore& contents();

  // The files of a state that are worth storing: the smallest, up to `limit` bytes in all.
  struct Wanted {
    size_t tree = 0;
    std::string path;
    uint64_t bytes = 0;
  };
  static std::vector<Wanted> choose_files(const TurnState& state, uint64_t limit);
  // Stores those that are missing. With `is_current`, a file that is being written is stored as it
  // is now, and gets another stamp in `state`; otherwise it is left out.
  void store_files(TurnState& state, const std::vector<Wanted>& files,
                   std::span<const workspace::StagedTree> trees, bool is_current);
  void save(StateId id, const TurnState& state, std::span<const workspace::StagedTree> trees);
  void remove(StateId id) const;

  // Removes all but those states, their files and the `versions`.
  void sweep(const std::set<StateId>& kept, workspace::StampSet versions);
  // What "turns" takes on the disk. A file with other links counts in proportion.
  [[nodiscard]] uint64_t disk_bytes() const;

 private:
  [[nodiscard]] std::string path_of_state(StateId id) const;

  std::string path_;
  std::optional<workspace::ContentStore> contents_;
};

}  // namespace cordon::state
