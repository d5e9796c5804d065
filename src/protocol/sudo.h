// The files by which the guest's program acts as `sudo`.
#pragma once

namespace cordon::protocol {

// Exists if the policy lets a command become root. No guard rests on it: the program has no
// privilege that its caller lacks.
inline constexpr const char* kSudoAllowedFile = "/run/cordon/sudo-allowed";
// Exists if the guest answers root's chown calls, so that no filter may answer them first.
inline constexpr const char* kRecordsOwnersFile = "/run/cordon/records-owners";
// Holds `sudo` in a served sandbox without an image.
inline constexpr const char* kSudoDirectory = "/run/cordon/sudo";

}  // namespace cordon::protocol
