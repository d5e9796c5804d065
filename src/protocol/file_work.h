// What the guest's program does with files as a command, for `mcp` and `serve`. Its arguments are
// kGuestFilesArgument, a verb and a path. A failure is an errno as its status, and words on its
// standard error.
//
//   stat, mkdir, move PATH TO   give a FileInfo
//   list PATH DEPTH             gives one for each entry
//   read                        gives one, and then the bytes as they are
//   write                       takes pieces, of which an empty one is the last, and gives one
//   watch PATH deep|flat        gives FileEvents, of which the first is `ready`
//   space                       gives a FileSpace
//   remove                      gives nothing
//
// Each record and piece is encoded as a string.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace cordon {

inline constexpr const char* kGuestFilesArgument = "--files";
inline constexpr size_t kLargestFilePiece = 64 << 10;

struct FileInfo {
  std::string path;   // only in a list, and relative to its folder
  uint32_t mode = 0;  // with the type
  uint64_t size = 0;
  int64_t modified = 0;
  std::string owner;
  std::string group;
  std::string link;  // its text, if it is one
  static auto fields(auto& self) {
    return std::tie(self.path, self.mode, self.size, self.modified, self.owner, self.group,
                    self.link);
  }
};

struct FileEvent {
  enum class Kind : uint8_t { ready, create, write, remove, rename, chmod };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::chmod; }
  Kind kind = Kind::ready;
  std::string path;  // relative to the watched folder
  static auto fields(auto& self) { return std::tie(self.kind, self.path); }
};

struct FileSpace {
  uint64_t used = 0;
  uint64_t total = 0;
  static auto fields(auto& self) { return std::tie(self.used, self.total); }
};

}  // namespace cordon
