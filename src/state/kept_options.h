// The options of a sandbox's last start, and those that a move has fixed for its later runs.
#pragma once

#include "plan/layers/layers.h"
#include "policy/sandbox_name.h"
#include "policy/stored_assignment.h"
#include "sys/fd.h"

namespace cordon {

// In a sandbox's folder.
inline constexpr const char* kLastOptionsFile = "options";
inline constexpr const char* kMoveFile = "moved";

std::vector<Assignment> assignments_in(const std::vector<StoredAssignment>& stored);

// With full paths, and without the values of variables, which may be keys. Empty if there are none.
std::string encode_options(const PolicySources& sources, const LayeredPolicy& loaded);
void keep_options(FdRef sandbox, const std::string& encoded_options);
// `path` is one of the two files. Nothing if it is not there.
std::optional<PolicySources> read_options(const std::string& path);

// Whether it says where a sandbox runs, and so gives way to another --backend.
bool chooses_backend(const Assignment& assignment);

// Loads `sources` on top of the options of the sandbox's move, if it was moved, and adds those to
// it.
LayeredPolicy load_policy_of(const std::optional<SandboxName>& name, PolicySources& sources);

}  // namespace cordon
