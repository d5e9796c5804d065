// Stores the options of a sandbox's last start, and those that `cordon move` set for its later
// runs.
#pragma once

#include "plan/layers/layers.h"
#include "policy/sandbox_name.h"
#include "policy/stored_assignment.h"
#include "sys/fd.h"
#include "workspace/ledger.h"

namespace cordon::state {

// File names in a sandbox's directory.
inline constexpr const char* kLastOptionsFile = "options";
inline constexpr const char* kMoveFile = "moved";

std::vector<policy::Assignment> assignments_in(const std::vector<policy::StoredAssignment>& stored);

// Makes paths absolute, and omits --env options with a value, which may be a key. Returns an empty
// string if there are no options.
std::string encode_options(const plan::PolicySources& sources, const plan::LayeredPolicy& loaded);
void keep_options(FdRef sandbox, const std::string& encoded_options);
// `path` leads to a kLastOptionsFile or a kMoveFile. Returns nullopt if the file does not exist.
std::optional<plan::PolicySources> read_options(const std::string& path);
// The content of the options file `name`, with the paths within `from` moved to `to`.
std::optional<std::string> rebased_options(FdRef sandbox, const char* name, const std::string& from,
                                           const std::string& to);

// Loads the policy from `sources`. If the sandbox was moved, first adds the options of the move to
// `sources`, at a lower priority.
plan::LayeredPolicy load_policy_of(const std::optional<policy::SandboxName>& name,
                                   plan::PolicySources& sources, const workspace::Notify& notify);

}  // namespace cordon::state
