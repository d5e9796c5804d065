// One path that differs between the host's tree and a sandbox's version of it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "workspace/stamp.h"

namespace cordon {

// What the host did to the path since the sandbox's version was based on it.
enum class Conflict : uint8_t {
  none,
  changed,
  deleted,
  added,
  doubt,     // it changed during a run, so it is unknown which version the sandbox saw
  checkout,  // the host has since checked out, or committed on, another branch than the sandbox saw
  blocked,   // a folder in the way holds a hidden file or a mount
  repository,  // the sandbox has deleted a repository in which the host has since changed a ref
};

inline bool can_be_forced(Conflict conflict) {
  return conflict != Conflict::blocked && conflict != Conflict::repository;
}

enum class GitRole : uint8_t {
  none,    // it is in a work tree
  plain,   // one of git's own files, in a repository that comes or goes whole
  merged,  // one of git's own files, in a repository that the host has too
  note,    // the same, and a reflog or the like
  object,  // the same, and part of its store of objects
};

struct Change {
  std::string path;  // relative to its tree; any bytes but NUL
  Stamp before;      // the host's, now
  Stamp after;       // the sandbox's
  Conflict conflict = Conflict::none;
  std::string_view risk;  // why it needs --risky; empty if it does not
  uint8_t tree = 0;       // which of the sandbox's trees it is in
  GitRole git = GitRole::none;
  size_t ignored_part =
      0;  // if git ignores it: the length of the outermost ignored part of the path
  std::optional<std::string> content;  // for a file that Cordon writes itself

  // 'A', 'M' or 'D'.
  [[nodiscard]] char status() const {
    if (!before.exists()) return 'A';
    return after.exists() ? 'M' : 'D';
  }
};

inline bool is_merged(const Change& change) { return change.git >= GitRole::merged; }
// Git's bookkeeping, which is summarised and not listed.
inline bool is_git_internal(const Change& change) {
  return change.git != GitRole::none && change.risk.empty();
}

// A reference that the sandbox has moved. A value is an object's id or "ref: NAME"; empty for none.
struct RefChange {
  uint8_t tree = 0;
  std::string folder;  // the git folder, relative to the tree
  std::string name;
  std::string before;  // the host's, now
  std::string after;
  Conflict conflict = Conflict::none;
  std::set<std::string> rests_on;  // the objects that its new commits need beyond themselves
  size_t commits = 0;              // new ones that lead to it, as far as they are known
  bool is_checked_out = false;     // it is HEAD, or HEAD's branch on either side
};

inline std::string_view describe(Conflict conflict) {
  switch (conflict) {
    case Conflict::none: return "";
    case Conflict::changed: return "changed on the host";
    case Conflict::deleted: return "deleted on the host";
    case Conflict::added: return "added on the host";
    case Conflict::doubt: return "changed on the host during the run";
    case Conflict::checkout: return "what the host has checked out has changed";
    case Conflict::blocked: return "the folder there holds a hidden file or a mount";
    case Conflict::repository:
      return "changed on the host, so its repository is not deleted, even with --force";
  }
  return "";
}

}  // namespace cordon
