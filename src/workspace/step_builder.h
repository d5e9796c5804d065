// Turns changes into a transaction's steps, and builds their new versions with several threads.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "base/error.h"
#include "workspace/change.h"
#include "workspace/copy.h"
#include "workspace/snapshot.h"
#include "workspace/staged_tree.h"
#include "workspace/transaction.h"
#include "workspace/versions.h"

namespace cordon::workspace {

using Progress = std::function<void(size_t done, size_t total)>;

class StepBuilder {
 public:
  // Adds steps to `journal`, whose roots `host` reads. `changes` are sorted. `trees` may be empty
  // if each file has its content.
  StepBuilder(Journal& journal, std::span<const Change> changes, std::span<TreeReader> host,
              std::span<const StagedTree> trees);

  // Whether a step of the journal is one of this builder's.
  [[nodiscard]] bool has_step(size_t step) const { return step >= first_step_; }
  // Makes the step's directories, and notes its files for `complete`.
  void build(size_t step, FdRef directory, const std::string& name);
  void complete(const Progress& progress);
  // Throws HostChanged if the host has changed something beneath a step's own path.
  void verify_contents();

  struct Built {
    Stamp stamp;
    std::array<char, 16> fingerprint{};
  };
  // These are for after `complete`.
  [[nodiscard]] const Built& built(size_t change) const { return built_[change]; }
  [[nodiscard]] Fd open_built(size_t change) const;
  void snapshot(size_t step, const AddToSnapshot& add) const;
  [[nodiscard]] size_t first_change(size_t step) const {
    return first_changes_[step - first_step_];
  }

 private:
  class LeafBuilder;
  struct Leaf {
    uint32_t change = 0;
    Owner owner;
  };

  void build_entry(size_t index, FdRef directory, const std::string& name, const Stat& parent);
  [[nodiscard]] timespec time_for(const Change& change) const;
  // Where the change's new version is until the transaction renames it.
  [[nodiscard]] std::string temporary_path(size_t change) const;
  std::vector<std::pair<Leaf, size_t>> take_links();

  std::span<const Change> changes_;
  std::span<TreeReader> host_;
  std::span<const StagedTree> trees_;
  size_t first_step_;
  std::vector<uint32_t> first_changes_;  // for each step
  std::vector<uint32_t> steps_;          // for each change
  std::vector<std::string> temporary_names_;
  std::vector<Leaf> leaves_;
  std::vector<std::pair<size_t, FileMetadata>> directories_;
  std::vector<Built> built_;
  std::vector<int64_t> times_;
  int64_t now_ = wall_clock_now();
};

}  // namespace cordon::workspace
