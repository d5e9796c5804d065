// Why a host refuses namespaces, and the narrowest way to change that.
#pragma once

#include <string>

#include "base/error.h"

namespace cordon::confine {

struct NamespaceRules {
  bool caller_is_root = false;
  bool apparmor_restricts = false;  // Ubuntu from 23.10
  bool switched_off = false;        // Debian's kernel.unprivileged_userns_clone is 0
  bool filtered = false;            // Cordon itself runs under a seccomp filter
  bool proc_is_masked = false;      // as in a container
  bool in_cordon = false;
  std::string program;
};

NamespaceRules probe_namespace_rules(bool caller_is_root);

// Infers the cause from the errno, the failed step and the host's settings. `after_clone` means
// that the namespaces were created, and using them failed.
std::string explain_refusal(const Error& error, bool after_clone, const NamespaceRules& rules);

}  // namespace cordon::confine
