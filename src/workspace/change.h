// One path that differs between the host's tree and a sandbox's version of it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "workspace/stamp.h"

namespace cordon::workspace {

// What happened to the path on the host since the sandbox's version was based on it.
enum class Conflict : uint8_t {
  none,
  changed,
  deleted,
  added,
  changed_during_run,  // changed during a run, so the version that the sandbox saw is unknown
  // The host has since switched branches, or committed under a HEAD that the sandbox moves.
  checkout,
  blocked,     // a directory in the way contains a hidden file or a mount point
  masked,      // a placeholder would be written in the place of a real value
  repository,  // the sandbox deleted a repository whose refs the host has since changed
};

inline bool can_be_forced(Conflict conflict) { return conflict < Conflict::blocked; }

enum class GitRole : uint8_t {
  none,       // a file in a work tree
  plain,      // a git file, in a repository that is added or deleted as a whole
  merged,     // a git file, in a repository that the host also has
  auxiliary,  // like `merged`, for reflogs, ORIG_HEAD and similar files
  object,     // like `merged`, for the object store
};

struct Change {
  std::string path;  // relative to its tree; any bytes but NUL
  Stamp before;      // the host's current version
  Stamp after;       // the sandbox's version
  Conflict conflict = Conflict::none;
  std::string_view risk;  // why it needs --risky; empty if it does not
  uint8_t tree = 0;       // index into the sandbox's staged trees
  GitRole git = GitRole::none;
  // The length of the shortest prefix of `path` that git ignores, or 0.
  size_t ignored_part = 0;
  std::optional<std::string> content;  // set if Cordon generates the file, as for a ref

  // 'A', 'M' or 'D'.
  [[nodiscard]] char status() const {
    if (!before.exists()) return 'A';
    return after.exists() ? 'M' : 'D';
  }
};

inline bool is_merged(const Change& change) { return change.git >= GitRole::merged; }
// True for git's internal files, which are summarised rather than listed.
inline bool is_git_internal(const Change& change) {
  return change.git != GitRole::none && change.risk.empty();
}

// A ref that the sandbox has changed. A value is an object id or "ref: NAME", or empty if the ref
// does not exist.
struct RefChange {
  uint8_t tree = 0;
  std::string directory;  // the git directory, relative to the tree
  std::string name;
  std::string before;  // the host's current value
  std::string after;
  Conflict conflict = Conflict::none;
  std::set<std::string> depends_on;  // existing objects that the new commits refer to
  size_t commits = 0;           // new commits reachable from the ref; packed ones are not counted
  bool is_checked_out = false;  // HEAD, or the branch that HEAD names on either side
};

inline std::string_view describe(Conflict conflict) {
  switch (conflict) {
    case Conflict::none: return "";
    case Conflict::changed: return "changed on the host";
    case Conflict::deleted: return "deleted on the host";
    case Conflict::added: return "added on the host";
    case Conflict::changed_during_run: return "changed on the host during the run";
    case Conflict::checkout: return "the host's checkout has changed";
    case Conflict::blocked: return "the directory there holds a hidden file or a mount";
    case Conflict::masked:
      return "a line with a masked secret was edited or moved; copy your edit by hand, and discard "
             "this file";
    case Conflict::repository:
      return "changed on the host, so its repository is not deleted, even with --force";
  }
  return "";
}

}  // namespace cordon::workspace
