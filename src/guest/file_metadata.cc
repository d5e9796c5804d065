#include "guest/file_metadata.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace cordon::guest {
namespace {

using protocol::kMetadataPrefix;

// `list` is listxattr or flistxattr.
std::vector<std::string> metadata_attributes(const auto& list, const auto& file) {
  std::array<char, XATTR_LIST_MAX> names;  // NOLINT(*-member-init)
  const ssize_t size = std::max<ssize_t>(list(file, names.data(), names.size()), 0);
  std::vector<std::string> attributes;
  for (const std::string_view name : split({names.data(), static_cast<size_t>(size)}, '\0')) {
    if (name.starts_with(kMetadataPrefix)) attributes.emplace_back(name);
  }
  return attributes;
}

}  // namespace

protocol::FileMetadata read_metadata(const std::string& path) {
  protocol::FileMetadata metadata;
  size_t total = 0;
  for (const std::string& name : metadata_attributes(listxattr, path.c_str())) {
    std::string value(protocol::kMaxMetadataBytes, '\0');
    const ssize_t size = getxattr(path.c_str(), name.c_str(), value.data(), value.size());
    if (size < 0 || total + name.size() + size > protocol::kMaxMetadataBytes) continue;
    total += name.size() + size;
    metadata.push_back({name.substr(kMetadataPrefix.size()), value.substr(0, size)});
  }
  return metadata;
}

void replace_metadata(FdRef file, const protocol::FileMetadata& metadata, const std::string& path) {
  for (const std::string& name : metadata_attributes(flistxattr, file.get()))
    check(fremovexattr(file.get(), name.c_str()), "remove the metadata of {}", path);
  for (const auto& [key, value] : metadata) {
    const std::string name = std::string(kMetadataPrefix) + key;
    if (fsetxattr(file.get(), name.c_str(), value.data(), value.size(), 0) == 0) continue;
    if (errno != EOPNOTSUPP) fail_errno("store the metadata of {}", path);
    throw Error(
        fmt::format("the file system of {} has no extended attributes; write it without metadata",
                    path),
        EINVAL);
  }
}

}  // namespace cordon::guest
