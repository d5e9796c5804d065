#include "sys/xattrs.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <array>

#include "base/text.h"
#include "sys/tree.h"

namespace cordon {
inline namespace sys {

TextPairs read_xattrs(FdRef file) {
  if (flistxattr(file.get(), nullptr, 0) <= 0) return {};
  const Unlocked readable(file);
  std::array<char, XATTR_LIST_MAX> names;
  std::array<char, XATTR_SIZE_MAX> value;
  const ssize_t size = flistxattr(file.get(), names.data(), names.size());
  TextPairs xattrs;
  for (const std::string_view name : split({names.data(), size > 0 ? size : size_t{0}}, '\0')) {
    std::string key(name);
    const ssize_t length = fgetxattr(file.get(), key.c_str(), value.data(), value.size());
    if (length >= 0) xattrs.emplace_back(std::move(key), std::string(value.data(), length));
  }
  return xattrs;
}

}  // namespace sys
}  // namespace cordon
