// Why a host refuses namespaces, and the narrowest way to change that.
#pragma once

#include <string>

#include "base/error.h"

namespace cordon {

struct NamespaceRules {
  bool caller_is_root = false;
  bool apparmor_restricts = false;  // Ubuntu from 23.10
  bool switched_off = false;        // Debian's own sysctl
  bool filtered = false;            // a seccomp filter is on Cordon itself
  bool proc_is_masked = false;      // as in a container
  bool in_cordon = false;
  std::string program;
};

NamespaceRules probe_namespace_rules(bool caller_is_root);

// Judged by the errno, the step and the host's settings. `after_clone`: the namespaces were made,
// and using them failed.
std::string explain_refusal(const Error& error, bool after_clone, const NamespaceRules& rules);

}  // namespace cordon
