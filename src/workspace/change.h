// One path that differs between the host's tree and a sandbox's version of it.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/stamp.h"

namespace cordon::workspace {

// What happened to the path on the host since the sandbox's version was based on it.
enum class Conflict : uint8_t {
  none,
  changed,
  deleted,
  added,
  changed_during_run,  // changed during a run, so the version that the sandbox saw is unknown
  database,            // the host has changed one of the files of the same SQLite database
  // The others up to `blocked` are for refs. --force never moves such a ref.
  checkout,  // the host has checked it out since
  // The host's checkout has moved on, so the ref stays staged, without keeping the others back.
  moved_on,
  unmerged,       // a deleted branch whose commits no checkout has; it stays staged in the same way
  busy,           // another work tree has it checked out, or a rebase of it is in progress
  drops_commits,  // the host's branch would lose commits
  blocked,        // a directory in the way contains a hidden file or a mount point
  masked,         // a placeholder would be written in the place of a real value
  repository,     // the sandbox deleted a repository whose refs the host has since changed
  in_use,         // a program on the host has the database open
};

inline bool only_waits(Conflict conflict) {
  return conflict == Conflict::moved_on || conflict == Conflict::unmerged;
}
inline bool can_be_forced(Conflict conflict) { return conflict < Conflict::blocked; }

enum class GitRole : uint8_t {
  none,       // a file in a work tree
  plain,      // a git file, in a repository that is added or deleted as a whole
  merged,     // a git file, in a repository that the host also has
  auxiliary,  // like `merged`, for reflogs, ORIG_HEAD and similar files
  ref,        // like `merged`, for a file that Cordon writes to update a ref
  object,     // like `merged`, for the object store
};

// The three-way merge of a file that both sides have changed. The texts have placeholders in the
// place of secrets.
struct Merge {
  std::optional<std::string> base;  // empty if both sides have added the file
  uint32_t base_mode = 0;
  // The result, which has conflict markers if `lines` is set. Empty if there is none.
  std::optional<std::string> text;
  uint32_t mode = 0;
  std::string lines;     // see lines_in_conflict
  std::string moved_to;  // where the host has moved the file, if it has
  Stamp moved_version;   // the host's version there
  std::string partner;   // the other half of the sandbox's own rename
  // What took part in the merge for the sandbox, if that was only some of its hunks.
  std::optional<std::string> partial;
  // For git's config, the host's text with only the harmless keys changed.
  std::optional<std::string> harmless;
};

struct Change {
  std::string path;  // relative to its tree; any bytes but NUL
  Stamp before;      // the host's current version
  Stamp after;       // the sandbox's version
  Conflict conflict = Conflict::none;
  std::string_view risk;  // why it needs --risky; empty if it does not
  uint8_t tree = 0;       // index into the sandbox's staged trees
  GitRole git = GitRole::none;
  bool is_database = false;
  bool keeps_directory = false;  // it deletes one in which the host has new files, so that stays
  bool is_in_part = false;       // `content` has only the harmless part of it
  bool is_harmless = false;  // a file of git's that is risky in general, but not with this content
  // The length of the shortest prefix of `path` that git ignores, or 0.
  uint32_t ignored_part = 0;
  // The same for a change in conflict, which then keeps nothing outside that prefix back.
  uint32_t output_part = 0;
  std::optional<std::string> content;  // set if Cordon generates the file, as for a ref
  std::shared_ptr<const Merge> merge;

  // 'A', 'M' or 'D', for what the sandbox has done.
  [[nodiscard]] char status() const {
    if (merge ? !merge->base : !before.exists()) return 'A';
    return after.exists() ? 'M' : 'D';
  }
};

inline bool is_merged(const Change& change) { return change.git >= GitRole::merged; }
// True for git's internal files, which are summarised rather than listed.
inline bool is_git_internal(const Change& change) {
  return change.git != GitRole::none && change.risk.empty();
}

// By tree and path, without repeats. Of two changes to one path, the earlier stays.
void sort_changes(std::vector<Change>& changes);

// A ref that the sandbox has changed. A value is an object id or "ref: NAME", or empty if the ref
// does not exist.
struct RefChange {
  uint8_t tree = 0;
  std::string directory;  // the git directory, relative to the tree
  std::string name;
  std::string before;  // the host's current value
  std::string after;   // what an apply would set
  Conflict conflict = Conflict::none;
  std::string base;  // what the sandbox began with
  std::string own;   // the sandbox's value, which is `after` unless its commits had to be merged
  enum class Arrival : uint8_t { as_it_is, rewritten, replayed, merged, undone };
  Arrival arrival = Arrival::as_it_is;
  std::set<std::string> depends_on;  // existing objects that the new commits refer to
  size_t commits = 0;                // that the sandbox has added
  // The git directory of the work tree whose files move with it.
  std::optional<std::string> checked_out_in;
  std::string_view risk;
  std::string
      merge_head;  // for a sync, the host's commit that it takes in, if that is not `before`
  std::vector<std::string> conflicting_paths;
  // For refs/stash, whose reflog is the list of stashes: the host's reflog, and the new one.
  std::string stashes_before;
  std::string stashes_after;
  std::set<std::string> stashed_paths;  // the files in the sandbox's new stashes
};

// "main" for refs/heads/main, and the first seven digits of an object's id.
std::string brief_ref(std::string_view text);

std::string_view describe(Conflict conflict);
// The conflict, with its lines or files.
std::string describe_conflict(const Change& change);
std::string describe_conflict(const RefChange& ref);

}  // namespace cordon::workspace
