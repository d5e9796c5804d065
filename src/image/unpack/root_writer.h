// Writes a hostile archive's entries into a root directory, and nowhere else.
//
// The files belong to the caller. Set-id bits, extended attributes and devices are left out.
#pragma once

#include <set>
#include <string>

#include "base/hash.h"
#include "base/path.h"
#include "sys/files.h"

struct archive;
struct archive_entry;

namespace cordon::image {

// Throws once more than `limit` bytes have been charged.
class SizeBudget {
 public:
  explicit SizeBudget(uint64_t limit) : limit_(limit) {}
  void charge(uint64_t bytes);

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

class RootWriter {
 public:
  RootWriter(FdRef root, SizeBudget& budget) : root_(root), budget_(budget) {}

  // Writes all of the archive's entries. Whiteouts among them remove files of earlier layers.
  void add_layer(archive* source, bool is_on_disk = false);

  // Creates the files in /etc that every sandbox mounts over, so that a container engine finds its
  // mount points.
  void add_mount_points();

  // A SHA-256 over everything that has been added.
  std::string hash();
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  void add(archive* source, archive_entry* entry);
  Fd directory_at(std::string_view path);
  void white_out(FdRef directory, std::string_view directory_path, const std::string& name);
  void add_file(archive* source, archive_entry* entry, FdRef directory, const std::string& name);
  void add_hard_link(const char* target, FdRef directory, const std::string& name);

  FdRef root_;
  SizeBudget& budget_;
  std::set<std::string, PathOrder> in_layer_;  // this layer's paths, and their ancestors
  Digest digest_{kSha256Bytes};
  uint64_t bytes_ = 0;
};

// Throws libarchive's error message unless `status` is a success or a warning.
void check_archive(archive* source, long status);

}  // namespace cordon::image
