// In a sandbox with one id, no chown can take effect. The owner that it asked for is kept in an
// extended attribute instead, for the day that the file becomes part of an image.
#pragma once

#include <optional>
#include <string>

#include "sys/files.h"

namespace cordon {
inline namespace sys {

// An id is empty if no chown has changed it.
struct RecordedOwner {
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;

  [[nodiscard]] Owner or_else(Owner other) const {
    return {uid.value_or(other.uid), gid.value_or(other.gid)};
  }
};

// `entry` may be an O_PATH descriptor, and belongs to the caller. A symlink takes no user xattrs,
// so its directory lists it by its name and target. That list holds about a thousand symlinks, and
// a symlink that is renamed drops out of it. Other special files are ignored.
void record_owner(FdRef entry, RecordedOwner change);
// For a symlink that would have another owner without the record.
void record_link_owner(FdRef directory, const std::string& name, Owner owner);
RecordedOwner recorded_owner(FdRef directory, const std::string& name);

// Removes what has been recorded in an open file or directory.
void forget_recorded_owners(FdRef file);

// Copies what has been recorded in one open directory, for itself and its symlinks, to another.
void copy_recorded_owners(FdRef from, FdRef to);

}  // namespace sys
}  // namespace cordon
