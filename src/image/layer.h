// A stored layer of an image: a directory that overlayfs can use as a lower layer.
//
// Its files belong to the caller, who can read them all, and have no set-id bits or extended
// attributes. A table beside them holds the true values. A removed file is a whiteout, and no
// directory is opaque. Devices and FIFOs are left out.
#pragma once

#include <map>
#include <string>

#include "base/json.h"
#include "base/path.h"
#include "sys/files.h"

namespace cordon::image {

inline constexpr const char* kLayerFiles = "root";  // in a layer's directory
inline constexpr size_t kMaxLayers = 127;           // in an image, as in Docker

// In an archive that is unpacked for ADD, marks a directory that has no entry of its own.
inline constexpr Owner kNoOwner{UINT32_MAX, UINT32_MAX};

struct Attributes {
  Owner owner;
  mode_t mode = 0;  // without the file's type
  TextPairs xattrs;
  bool operator==(const Attributes&) const = default;
};

// By path, without a leading slash. It has only the entries that their files do not describe.
using AttributeTable = std::map<std::string, Attributes, PathOrder>;

struct Layer {
  std::string id;
  std::string directory;

  [[nodiscard]] std::string files() const { return join(directory, kLayerFiles); }
  [[nodiscard]] AttributeTable read_attributes() const;
  // The size of its regular files.
  [[nodiscard]] uint64_t bytes() const;
  // When it was finished, in nanoseconds since 1970.
  [[nodiscard]] int64_t written() const;
  // Whether the table has any entry. This does not read it.
  [[nodiscard]] bool has_attributes() const;
  void write_metadata(const AttributeTable& table, uint64_t bytes) const;
};

// The mode that an entry with these attributes has in a layer.
mode_t stored_mode(mode_t type, const Attributes& attributes);
// Adds the entry to the table, or removes it if its file says it all.
void note_attributes(AttributeTable& table, const std::string& path, mode_t type,
                     const Attributes& attributes);
// Whether an image keeps this extended attribute. The others belong to one host or one mount.
bool is_kept_xattr(std::string_view name);

// Any entry that is no directory, file or symlink counts as a whiteout.
bool is_whiteout(mode_t type);
void make_whiteout(FdRef directory, const std::string& name);

}  // namespace cordon::image
