// Lists a host directory that may not exist.
#pragma once

#include "sys/files.h"

namespace cordon::plan {

// Empty if the directory cannot be opened.
inline std::vector<DirectoryEntry> entries_of(const std::string& directory) {
  const Fd listing = try_open(kCurrentDirectory, directory, kOpenDirectory);
  return listing ? list_directory(listing) : std::vector<DirectoryEntry>();
}

}  // namespace cordon::plan
