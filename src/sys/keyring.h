// The session keyring. The filter refuses the key calls too; a keyring without the caller's keys
// keeps the kernel from using those by itself.
#pragma once

namespace cordon {

// Joins a new one. Each counts against the user's quota, which is 200 keys as a rule.
void leave_keyring();

// Joins an empty one that cannot be written, and that all who call this share. False if it cannot.
bool join_empty_keyring();

}  // namespace cordon
