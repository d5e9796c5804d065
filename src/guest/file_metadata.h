// A file's metadata as E2B's API has it: the extended attributes that begin with "user.e2b.".
#pragma once

#include "protocol/file_work.h"
#include "sys/fd.h"

namespace cordon::guest {

// Follows a symlink. What cannot be read, or is beyond the limit, is left out.
protocol::FileMetadata read_metadata(const std::string& path);

// Removes every key that `metadata` lacks. `path` is only for the error message.
void replace_metadata(FdRef file, const protocol::FileMetadata& metadata, const std::string& path);

}  // namespace cordon::guest
