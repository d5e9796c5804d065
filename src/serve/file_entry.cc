#include "serve/file_entry.h"

#include <linux/limits.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "serve/rpc.h"

namespace cordon::serve {
namespace {

std::string permissions_of(uint32_t mode) {
  std::string text = S_ISDIR(mode) ? "d" : (S_ISLNK(mode) ? "L" : "-");
  for (size_t bit = 0; bit < 9; ++bit)
    text += (mode & (S_IRUSR >> bit)) != 0 ? std::string_view("rwx").at(bit % 3) : '-';
  return text;
}

Json with_metadata(Json entry, const protocol::FileInfo& info) {
  for (const auto& [key, value] : info.metadata) entry.member("metadata").set(key, value);
  return entry;
}

}  // namespace

// A symlink has the type and mode of its target, unless that is missing.
Json entry_of(const std::string& path, const protocol::FileInfo& info) {
  const uint32_t mode = info.target_mode != 0 ? info.target_mode : info.mode;
  const char* type = S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
  Json entry = Fields{{"name", std::string(base_name(path))},
                      {"type", S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : type},
                      {"path", path},
                      {"size", std::to_string(info.size & INT64_MAX)},
                      {"mode", mode & ALLPERMS},
                      {"permissions", permissions_of(info.mode)},
                      {"owner", info.owner},
                      {"group", info.group},
                      {"modifiedTime", format_time(info.modified)}};
  if (S_ISLNK(info.mode)) entry.set("symlinkTarget", info.target);
  return with_metadata(std::move(entry), info);
}

Json uploaded_entry_of(const std::string& path, const protocol::FileInfo& info) {
  return with_metadata(
      Fields{{"name", std::string(base_name(path))}, {"type", "file"}, {"path", path}}, info);
}

std::vector<std::string> metadata_in(const gateway::Head& request) {
  constexpr std::string_view kHeader = "x-metadata-";
  constexpr size_t kMaxKey = XATTR_NAME_MAX - protocol::kMetadataPrefix.size();
  std::vector<std::string> pairs;
  std::set<std::string> keys;
  size_t total = 0;
  for (const auto& [name, value] : request.fields) {
    if (!lower_case(name).starts_with(kHeader)) continue;
    const std::string key = lower_case(name).substr(kHeader.size());
    if (key.empty() || key.size() > kMaxKey)
      refuse(400, "a metadata key must have 1 to {} characters", kMaxKey);
    if (!std::ranges::all_of(value, [](char letter) { return letter >= ' ' && letter <= '~'; }))
      refuse(400, "the metadata {} must be printable ASCII", key);
    if (!keys.insert(key).second) continue;
    total += protocol::kMetadataPrefix.size() + key.size() + value.size();
    if (total > protocol::kMaxMetadataBytes)
      refuse(400, "a file's metadata may have {} bytes in all", protocol::kMaxMetadataBytes);
    pairs.push_back(fmt::format("{}={}", key, value));
  }
  return pairs;
}

}  // namespace cordon::serve
