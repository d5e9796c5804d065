// Recognises a directory after a rename, which a copy of it must not pass for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {
inline namespace sys {

// Returns "INODE-GENERATION-BIRTH@FILESYSTEM", which can serve as a file name. Returns nullopt if
// `path` is no directory or has a symlink in it, or if its file system reports neither a generation
// nor a birth time: inode numbers are reused, so one alone proves nothing.
std::optional<std::string> identify_directory(const std::string& path);

// Whether two identities differ at most in the file system's id, which a reboot can change.
bool is_same_inode(std::string_view one, std::string_view other);

// Looks for the directory on the file system of `former_path`, nearest first. The search is
// bounded, and looks neither into hidden directories nor at more of a git work tree than its .git,
// so nullopt proves nothing.
std::optional<std::string> find_directory(const std::string& identity,
                                          const std::string& former_path);

}  // namespace sys
}  // namespace cordon
