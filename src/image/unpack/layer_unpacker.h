// Turns a hostile archive's entries into a layer.
#pragma once

#include <set>
#include <string>

#include "base/hash.h"
#include "image/layer_writer.h"

struct archive;
struct archive_entry;

namespace cordon::image {

inline constexpr std::string_view kWhiteoutPrefix = ".wh.";

// Throws once more than `limit` bytes have been charged.
class SizeBudget {
 public:
  explicit SizeBudget(uint64_t limit) : limit_(limit) {}
  void charge(uint64_t bytes);

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

class LayerUnpacker {
 public:
  // `writer` and `budget` must outlive this.
  LayerUnpacker(LayerWriter& writer, SizeBudget& budget);

  // Writes all of the archive's entries. Whiteouts among them remove files of the layers below. In
  // a tree on the disk, the caller's files count as root's.
  void add_all(archive* source, bool is_on_disk = false);

  // From now on, `hash` covers all that is added.
  void start_hash() { is_hashed_ = true; }
  std::string hash();
  [[nodiscard]] size_t entries() const { return entries_; }

 private:
  void add(archive* source, archive_entry* entry, bool is_on_disk);
  void write_content(archive* source, archive_entry* entry, FdRef file, const std::string& path);
  void note(std::string_view bytes);

  LayerWriter& writer_;
  SizeBudget& budget_;
  std::set<std::string> left_out_;  // devices and FIFOs
  Digest digest_{kSha256Bytes};
  bool is_hashed_ = false;
  size_t entries_ = 0;
};

// Throws libarchive's error message unless `status` is a success or a warning.
void check_archive(archive* source, long status);

}  // namespace cordon::image
