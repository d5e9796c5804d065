// Merges a policy's layers: the defaults, the user's settings, a profile, the project's file or the
// one given with --policy, and the flags, all under the administrator's ceiling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon::plan {

inline constexpr const char* kPipedFile = "/dev/null";

struct PolicySources {
  std::optional<std::string> profile;
  std::optional<std::string> file;
  std::vector<policy::Assignment> flags;
  // The sources that `cordon move` has stored. They apply before `profile` and `file` respectively.
  std::vector<std::string> kept_profiles;
  std::vector<std::string> kept_files;
  std::vector<policy::Assignment>
      kept_piped;  // the content of a piped policy, listed as kPipedFile

  // If set, `flags` is a complete policy that was loaded in `directory`, and no file is read again.
  struct Whole {
    std::string directory;
    std::vector<std::string> files;
  };
  std::optional<Whole> whole;
};

struct LayeredPolicy {
  policy::Policy policy;
  Place place;
};

// Settings that the ceiling forbids, and grants from an untrusted file, are dropped with a notice.
LayeredPolicy load_policy(const PolicySources& sources);

// The built-in profiles and the user's own, sorted.
std::vector<std::string> profile_names();

// Empty if there is no ceiling file.
policy::PolicyFile load_ceiling(const Place& place);

}  // namespace cordon::plan
