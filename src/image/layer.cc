#include "image/layer.h"

#include "base/record.h"
#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon::image {
namespace {

constexpr const char* kAttributesFile = "attributes";
constexpr const char* kBytesFile = "bytes";

struct StoredXattr {
  std::string name;
  std::string value;
  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

struct StoredAttributes {
  std::string path;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t mode = 0;
  std::vector<StoredXattr> xattrs;
  static auto fields(auto& self) {
    return std::tie(self.path, self.uid, self.gid, self.mode, self.xattrs);
  }
};

struct StoredTable {
  static constexpr uint8_t kVersion = 1;
  std::vector<StoredAttributes> entries;
  static auto fields(auto& self) { return std::tie(self.entries); }
};

}  // namespace

AttributeTable Layer::read_attributes() const {
  AttributeTable table;
  if (!has_attributes()) return table;
  const std::string bytes = read_file(kCurrentDirectory, join(directory, kAttributesFile));
  for (StoredAttributes& each :
       decode_record<StoredTable>(bytes, "the attributes of the layer " + id).entries) {
    Attributes attributes{{each.uid, each.gid}, each.mode};
    for (StoredXattr& xattr : each.xattrs)
      attributes.xattrs.emplace_back(std::move(xattr.name), std::move(xattr.value));
    table.emplace_hint(table.end(), std::move(each.path), std::move(attributes));
  }
  return table;
}

uint64_t Layer::bytes() const {
  return parse_number<uint64_t>(
             try_read_file(kCurrentDirectory, join(directory, kBytesFile)).value_or(""))
      .value_or(0);
}

int64_t Layer::written() const {
  return nanoseconds(
      stat_entry(kCurrentDirectory, join(directory, kBytesFile)).value_or(Stat{}).st_mtim);
}

bool Layer::has_attributes() const {
  return stat_entry(kCurrentDirectory, join(directory, kAttributesFile)).has_value();
}

void Layer::write_metadata(const AttributeTable& table, uint64_t bytes) const {
  create_file(kCurrentDirectory, join(directory, kBytesFile), std::to_string(bytes), 0600);
  if (table.empty()) return;
  StoredTable stored;
  for (const auto& [path, each] : table) {
    stored.entries.push_back({path, each.owner.uid, each.owner.gid, each.mode});
    for (const auto& [name, value] : each.xattrs)
      stored.entries.back().xattrs.push_back({name, value});
  }
  create_file(kCurrentDirectory, join(directory, kAttributesFile), encode_record(stored), 0600);
}

// Overlayfs reads a lower file with its owner's credentials, so the owner must be able to.
mode_t stored_mode(mode_t type, const Attributes& attributes) {
  if (S_ISLNK(type)) return ACCESSPERMS;
  if (S_ISDIR(type)) return (attributes.mode & (ACCESSPERMS | S_ISVTX)) | S_IRWXU;
  return (attributes.mode & ACCESSPERMS) | S_IRUSR;
}

void note_attributes(AttributeTable& table, const std::string& path, mode_t type,
                     const Attributes& attributes) {
  Attributes kept = attributes;
  if (S_ISLNK(type)) kept.mode = ACCESSPERMS;
  if (kept == Attributes{{}, stored_mode(type, kept)}) {
    table.erase(path);
  } else {
    table.insert_or_assign(path, std::move(kept));
  }
}

bool is_kept_xattr(std::string_view name) {
  return name == "security.capability" ||
         (name.starts_with("user.") && !name.starts_with("user.overlay.") &&
          !name.starts_with("user.cordon."));
}

bool is_whiteout(mode_t type) { return !S_ISDIR(type) && !S_ISREG(type) && !S_ISLNK(type); }

// A file system that refuses overlayfs's own whiteout, the device 0:0, is itself an overlay. It
// cannot hold an upper layer, so only Stack ever reads the FIFO.
void make_whiteout(FdRef directory, const std::string& name) {
  if (mknodat(directory.get(), name.c_str(), S_IFCHR, 0) == 0) return;
  if (errno != EPERM) fail_errno("mark {} as removed", name);
  check(mkfifoat(directory.get(), name.c_str(), 0), "mark {} as removed", name);
}

}  // namespace cordon::image
