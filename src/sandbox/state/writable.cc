#include "sandbox/state/writable.h"

#include <unistd.h>

#include "sys/hash.h"

namespace cordon {
namespace {

void forget_removed(FdRef list) {
  for (const FolderEntry& entry : list_folder(list)) {
    if (faccessat(list.get(), entry.name.c_str(), F_OK, 0) < 0 && errno == ENOENT)
      remove_file(list, entry.name);
  }
}

}  // namespace

void remember_writable(const StateFolder& state, const Plan& plan) {
  Fd list;
  bool has_added = false;
  for (const Mount& mount : plan.mounts) {
    if (mount.kind != Mount::Kind::host || !mount.writable || !mount.is_folder) continue;
    if (!list) {
      make_folder(state.fd(), kWritableFolder, S_IRWXU);
      list = open_file(state.fd(), kWritableFolder, kOpenFolder);
    }
    if (symlinkat(mount.source.c_str(), list.get(), sha256_hex(mount.source).c_str()) == 0) {
      has_added = true;
    } else if (errno != EEXIST) {
      fail_errno("record that a sandbox may write {}", mount.source);
    }
  }
  if (has_added) forget_removed(list);
}

}  // namespace cordon
