#include "workspace/spare_directories.h"

#include <unistd.h>

#include <cstdio>
#include <ranges>

#include "sys/tree.h"

namespace cordon::workspace {

bool is_spare_directory(std::string_view path) {
  return base_name(path).size() > kSparePrefix.size() && base_name(path).starts_with(kSparePrefix);
}

// A workload can create a directory with such a name itself, so anything unexpected is left alone.
void recover_spare_directories(FdRef upper, const PathSet& spares) {
  for (const std::string& path : spares | std::views::reverse) {
    const Fd parent = open_own(upper, parent_of(path), kOpenDirectory);
    const std::string name(base_name(path));
    const std::string original_name = name.substr(kSparePrefix.size());
    if (!parent || original_name == "." || original_name == "..") continue;
    const Fd spare = open_own(parent, name, kOpenDirectory);
    const Fd original = open_own(parent, original_name, kOpenDirectory);
    if (!spare || !original) continue;
    for (const DirectoryEntry& entry : list_directory(spare)) {
      const std::optional<Stat> left = try_stat(original, entry.name);
      if (left && !S_ISCHR(left->st_mode)) continue;
      unlinkat(original.get(), entry.name.c_str(), 0);
      renameat(spare.get(), entry.name.c_str(), original.get(), entry.name.c_str());
    }
    unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR);
  }
}

}  // namespace cordon::workspace
