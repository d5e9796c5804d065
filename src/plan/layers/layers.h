// Makes one policy of its layers: the defaults, the user's settings, a profile, the project's file
// or the one that was named, and the flags, all under the administrator's ceiling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon {

inline constexpr const char* kPipedFile = "/dev/null";

struct PolicySources {
  std::optional<std::string> profile;
  std::optional<std::string> file;
  std::vector<Assignment> flags;
  // Those that a move has kept. Each kind lies beneath the one above.
  std::vector<std::string> kept_profiles;
  std::vector<std::string> kept_files;
  std::vector<Assignment> kept_piped;  // the values of the file that is kept as kPipedFile

  // If set, the flags are all of a policy that was made in `folder`, and no file is read again.
  struct Whole {
    std::string folder;
    std::vector<std::string> files;
  };
  std::optional<Whole> whole;
};

struct LayeredPolicy {
  Policy policy;
  Place place;
};

// What the ceiling forbids, or an untrusted file would grant, is left out with a notice.
LayeredPolicy load_policy(const PolicySources& sources);

// Empty if there is none.
PolicyFile load_ceiling(const Place& place);

}  // namespace cordon
