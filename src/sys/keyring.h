// The session keyring. The seccomp filter already blocks the key management calls; leaving the
// caller's keyring also keeps the kernel from using those keys implicitly.
#pragma once

namespace cordon {
inline namespace sys {

// Joins a new session keyring. Each one counts against the user's quota, normally 200 keys.
void leave_keyring();

// Joins an empty, unwritable keyring that all callers share. Returns false on failure.
bool join_empty_keyring();

}  // namespace sys
}  // namespace cordon
