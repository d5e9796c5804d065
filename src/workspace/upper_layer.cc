#include "workspace/upper_layer.h"

#include <sys/xattr.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

constexpr const char* kOpaqueAttribute = "user.overlay.opaque";

std::vector<std::string> decorating_attributes(FdRef directory) {
  std::string names(std::max<ssize_t>(flistxattr(directory.get(), nullptr, 0), 0), '\0');
  if (names.empty() || flistxattr(directory.get(), names.data(), names.size()) < 0) return {};
  std::vector<std::string> found;
  for (const std::string_view name : split(names, '\0')) {
    const bool is_mark = name == kOpaqueAttribute || name == "user.overlay.origin" ||
                         name == "user.overlay.impure" || name == "user.overlay.uuid";
    if (name.starts_with("system.posix_acl") || (name.starts_with("user.") && !is_mark))
      found.emplace_back(name);
  }
  return found;
}

}  // namespace

bool is_decorated(FdRef directory) {
  return (stat_of(directory).st_mode & (S_ISUID | S_ISGID)) != 0 ||
         !decorating_attributes(directory).empty();
}

void remove_decorations(FdRef directory) {
  const mode_t mode = stat_of(directory).st_mode;
  set_mode(directory, S_IRWXU, "a directory");
  for (const std::string& name : decorating_attributes(directory))
    check(fremovexattr(directory.get(), name.c_str()), "remove the attribute {}", name);
  set_mode(directory, mode & ~(S_ISUID | S_ISGID), "a directory");
}

void make_whiteout(FdRef directory, const std::string& name) {
  if (mknodat(directory.get(), name.c_str(), S_IFCHR, 0) < 0 && errno != EEXIST)
    fail_errno("keep {} out of the sandbox", name);
}

void remove_whiteouts(FdRef directory) {
  for (const DirectoryEntry& entry : list_directory(directory)) {
    if (S_ISCHR(entry.type)) remove_file(directory, entry.name);
  }
}

bool is_opaque_directory(FdRef parent, const std::string& name) {
  const Fd directory = open_own(parent, name, kOpenDirectory);
  if (!directory) return false;
  // fgetxattr checks read permission on the inode, even though it is already open.
  const Unlocked readable(directory);
  std::array<char, 8> value{};
  const ssize_t size = fgetxattr(directory.get(), kOpaqueAttribute, value.data(), value.size());
  if (size < 0 && errno != ENODATA) fail_errno("read the overlay's mark on {}", name);
  return size == 1 && value[0] == 'y';
}

void set_opaque(FdRef parent, const std::string& name, bool is_opaque) {
  if (is_opaque_directory(parent, name) == is_opaque) return;
  const WritableDirectory directory(parent, name);
  const int fd = directory.fd().get();
  check(is_opaque ? fsetxattr(fd, kOpaqueAttribute, "y", 1, 0) : fremovexattr(fd, kOpaqueAttribute),
        "set the overlay's mark on {}", name);
}

WritableDirectory::WritableDirectory(FdRef root, std::string_view path)
    : fd_(open_own(root, path, kOpenDirectory)) {
  const mode_t mode = fd_ ? stat_of(fd_).st_mode : S_IRWXU;
  if ((mode & S_IRWXU) == S_IRWXU) return;
  set_mode(fd_, mode | S_IRWXU, path);
  restored_mode_ = mode;
}

WritableDirectory::~WritableDirectory() {
  if (restored_mode_) fchmod(fd_.get(), *restored_mode_ & ALLPERMS);
}

}  // namespace cordon::workspace
