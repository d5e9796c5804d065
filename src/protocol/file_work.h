// The file operations that `mcp` and `serve` perform by running the guest program as a command. Its
// arguments are kGuestFilesArgument, a verb and a path. On failure it exits with an errno as its
// status, and prints a message to stderr.
//
//   stat, mkdir, move PATH TO   print a FileInfo
//   list PATH DEPTH             prints a FileInfo for each entry
//   read                        prints a FileInfo, and then the file's raw bytes
//   write PATH KEY=VALUE...     reads chunks up to an empty one, gives the file that metadata, and
//                               prints a FileInfo
//   watch PATH deep|flat entries|names
//                               prints FileEvents, of which the first is `ready`. Each byte of
//                               input asks for another `ready`, after all the events up to then
//   home                        prints a FileInfo with the user's home as its `path`, or with PATH
//                               if that is no directory
//   remove                      prints nothing
//
// Each record and chunk is encoded as a string.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon::protocol {

inline constexpr const char* kGuestFilesArgument = "--files";
// The start of the name of a file that is being written, and is then renamed into place.
inline constexpr std::string_view kTemporaryFilePrefix = ".cordon-draft-";
inline constexpr size_t kMaxFileChunkSize = 64 << 10;

// The extended attributes that hold a file's metadata, and the limit on their names and values.
inline constexpr std::string_view kMetadataPrefix = "user.e2b.";
inline constexpr size_t kMaxMetadataBytes = 4096;

struct FileMetadataItem {
  std::string key;
  std::string value;
  static auto fields(auto& self) { return std::tie(self.key, self.value); }
};
using FileMetadata = std::vector<FileMetadataItem>;

struct FileInfo {
  std::string path;   // for `list`, relative to the listed directory
  uint32_t mode = 0;  // st_mode, including the file type
  uint64_t size = 0;
  int64_t modified = 0;
  std::string owner;
  std::string group;
  // These three are set only for a symlink.
  std::string link;          // its text
  std::string target;        // the absolute path that it leads to
  uint32_t target_mode = 0;  // 0 if the target cannot be found
  FileMetadata metadata;
  static auto fields(auto& self) {
    return std::tie(self.path, self.mode, self.size, self.modified, self.owner, self.group,
                    self.link, self.target, self.target_mode, self.metadata);
  }
};

struct FileEvent {
  enum class Kind : uint8_t { ready, create, write, remove, rename, chmod };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::chmod; }
  Kind kind = Kind::ready;
  std::string path;  // relative to the watched directory
  FileInfo entry;    // its mode is 0 without `entries`, or if the file is gone
  static auto fields(auto& self) { return std::tie(self.kind, self.path, self.entry); }
};

}  // namespace cordon::protocol
