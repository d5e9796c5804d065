// One path that differs between the host's tree and a sandbox's version of it.
#pragma once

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
  doubt,    // it changed during a run, so it is unknown which version the sandbox saw
  blocked,  // a folder in the way holds a hidden file or a mount; --force does not help
};

struct Change {
  std::string path;  // relative to its tree; any bytes but NUL
  Stamp before;      // the host's, now
  Stamp after;       // the sandbox's
  Conflict conflict = Conflict::none;
  std::string_view risk;  // why it needs --risky; empty if it does not
  uint8_t tree = 0;       // which of the sandbox's trees it is in
  bool in_git = false;    // one of git's own files

  // 'A', 'M' or 'D'.
  [[nodiscard]] char status() const {
    if (!before.exists()) return 'A';
    return after.exists() ? 'M' : 'D';
  }
};

inline std::string_view describe(Conflict conflict) {
  switch (conflict) {
    case Conflict::none: return "";
    case Conflict::changed: return "changed on the host";
    case Conflict::deleted: return "deleted on the host";
    case Conflict::added: return "added on the host";
    case Conflict::doubt: return "changed on the host during the run";
    case Conflict::blocked: return "the folder there holds a hidden file or a mount";
  }
  return "";
}

}  // namespace cordon
