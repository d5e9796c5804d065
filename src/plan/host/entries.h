// Lists a host directory that may not exist.
#pragma once

#include "sys/files.h"

namespace cordon {

// Empty if the directory cannot be opened.
inline std::vector<FolderEntry> entries_of(const std::string& folder) {
  const Fd listing = try_open(kCurrentFolder, folder, kOpenFolder);
  return listing ? list_folder(listing) : std::vector<FolderEntry>();
}

}  // namespace cordon
