// Changes host trees wholly or not at all.
//
// Each new version is built beside its place under a temporary name, and each old one is renamed
// aside, so the step that counts is a run of renames: it needs no space, and can be continued or
// reversed from the names alone. The journal's own name says how far things got:
//
//   preparing -> committing -> committed -> done
//       ^             |
//       '-------- aborting
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "workspace/change.h"

namespace cordon::workspace {

// A path in one of a journal's trees.
struct TreePath {
  uint32_t root = 0;
  std::string path;
};

// Replaces, adds or removes one file, or one directory with its contents.
struct Step {
  TreePath location;
  Stamp old;                     // the version that must be on the host now
  bool has_new_version = false;  // false for a removal
  // Undo skips this step. Set for git objects, which later commits may depend on, and for the files
  // of refs, which undo moves back by their names.
  bool is_permanent = false;
  // Undo skips this step if the file has changed since. Set for reflogs and similar git files.
  bool undo_skips_if_edited = false;
};

// A directory whose mode changes, or that must be writable during the transaction.
struct ModeStep {
  TreePath location;
  uint32_t before = 0;
  uint32_t after = 0;
};

struct Journal {
  std::string id;  // part of the temporary names
  std::string sandbox;
  std::string undoes;  // for an undo, the id of the apply
  int64_t time = 0;
  std::vector<std::string> roots;
  std::vector<Step> steps;
  std::vector<ModeStep> modes;  // in path order
  std::vector<TreePath> locks;  // git's lock files
  std::vector<RefChange> refs;
  std::string summary;  // what the apply brought, in words
};

// The host changed a path between the planning of a transaction and its renames.
class HostChanged : public std::runtime_error {
 public:
  explicit HostChanged(const std::string& path) : std::runtime_error(path) {}
};

struct TransactionWork {
  // Builds the new version for step `index` as `name` in `directory`.
  std::function<void(size_t index, FdRef directory, const std::string& name)> build;
  // Called after the last `build`, for work that it has put off.
  std::function<void()> complete;
  // The final check before the renames, called with git's locks held. Throws to abort.
  std::function<void()> verify;
  // The user has saved the step's path during the renames, so it is left as the user has it.
  std::function<void(size_t index)> on_skipped;
};

// `directory` must be empty. It receives the journal and, as "old/INDEX", the replaced versions.
// After an exception, either the trees are unchanged or recover_transaction must be called. Returns
// warnings.
std::vector<std::string> run_transaction(FdRef directory, const Journal& journal,
                                         const TransactionWork& work);

struct Recovery {
  bool completed = false;
  Journal journal;
  std::vector<std::string> warnings;
};
// Completes or rolls back the interrupted transaction in `directory`. Idempotent.
Recovery recover_transaction(FdRef directory);

// The journal of a finished transaction.
std::optional<Journal> read_journal(FdRef directory);

// Adds mode steps so that every directory in which `journal` renames is writable.
void make_parents_writable(Journal& journal);

}  // namespace cordon::workspace
