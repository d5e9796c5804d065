// The administrator's policy, beyond which no other layer may go.
#pragma once

#include "plan/host/place.h"
#include "policy/access.h"
#include "policy/policy.h"

namespace cordon::plan {

inline constexpr const char* kCeilingFile = "/etc/cordon/policy.toml";

class Ceiling {
 public:
  Ceiling(const policy::PolicyFile& file, const Place& place);

  // Initializes a policy with the ceiling's settings that are stricter than the defaults.
  void impose_on(policy::Policy& policy) const;
  [[nodiscard]] bool admits(const policy::Assignment& assignment) const;
  // Whether the ceiling admits the option that the denial suggests as its remedy.
  [[nodiscard]] bool admits(const policy::Denial& denial) const;
  // Throws if the workspace lies outside the ceiling's `workspace` directory.
  void check_workspace() const;

 private:
  [[nodiscard]] bool names(std::string_view option) const;
  [[nodiscard]] bool holds_path(const std::vector<std::string>& directories,
                                const std::string& path) const;

  const policy::PolicyFile& file_;
  const Place& place_;
  policy::Policy ceiling_policy_;
};

}  // namespace cordon::plan
