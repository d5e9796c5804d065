// The file operations that `mcp` and `serve` perform by running the guest program as a command. Its
// arguments are kGuestFilesArgument, a verb and a path. On failure it exits with an errno as its
// status, and prints a message to stderr.
//
//   stat, mkdir, move PATH TO   print a FileInfo
//   list PATH DEPTH             prints a FileInfo for each entry
//   read                        prints a FileInfo, and then the file's raw bytes
//   write                       reads chunks up to an empty one, and prints a FileInfo
//   watch PATH deep|flat        prints FileEvents, of which the first is `ready`
//   space                       prints a FileSpace
//   remove                      prints nothing
//
// Each record and chunk is encoded as a string.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace cordon::protocol {

inline constexpr const char* kGuestFilesArgument = "--files";
// The start of the name of a file that is being written, and is then renamed into place.
inline constexpr std::string_view kTemporaryFilePrefix = ".cordon-draft-";
inline constexpr size_t kMaxFileChunkSize = 64 << 10;

struct FileInfo {
  std::string path;   // only set by `list`; relative to the listed directory
  uint32_t mode = 0;  // st_mode, including the file type
  uint64_t size = 0;
  int64_t modified = 0;
  std::string owner;
  std::string group;
  std::string link;  // the target, if the file is a symlink
  static auto fields(auto& self) {
    return std::tie(self.path, self.mode, self.size, self.modified, self.owner, self.group,
                    self.link);
  }
};

struct FileEvent {
  enum class Kind : uint8_t { ready, create, write, remove, rename, chmod };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::chmod; }
  Kind kind = Kind::ready;
  std::string path;  // relative to the watched directory
  static auto fields(auto& self) { return std::tie(self.kind, self.path); }
};

struct FileSpace {
  uint64_t used = 0;
  uint64_t total = 0;
  static auto fields(auto& self) { return std::tie(self.used, self.total); }
};

}  // namespace cordon::protocol
