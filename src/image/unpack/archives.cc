#include "image/unpack/archives.h"

#include <archive.h>
#include <unistd.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace cordon::image {
namespace {

constexpr size_t kBlock = 256 << 10;

using Archive = std::unique_ptr<archive, decltype(&archive_read_free)>;

// Reads a file, decompressing it if necessary, and hashes the decompressed bytes.
class PlainStream {
 public:
  PlainStream(FdRef file, SizeBudget& budget, const ReadProgress& progress)
      : budget_(budget), progress_(progress) {
    for (const auto support :
         {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
          archive_read_support_filter_xz, archive_read_support_filter_bzip2,
          archive_read_support_format_raw, archive_read_support_format_empty}) {
      support(raw_.get());
    }
    check_archive(raw_.get(), archive_read_open_fd(raw_.get(), file.get(), kBlock));
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(raw_.get(), &entry);
    check_archive(raw_.get(), status);
    has_ended_ = status == ARCHIVE_EOF;
  }

  std::string_view next() {
    const ssize_t size =
        has_ended_ ? 0 : archive_read_data(raw_.get(), buffer_.data(), buffer_.size());
    check_archive(raw_.get(), size < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
    has_ended_ = size == 0;
    const std::string_view bytes(buffer_.data(), size);
    budget_.charge(bytes.size());
    digest_.add(bytes);
    const int64_t read = archive_filter_bytes(raw_.get(), -1);
    progress_(read - std::exchange(read_, read));
    return bytes;
  }

  // libarchive's read callback. Exceptions must not unwind through libarchive, so they are saved in
  // `failure`.
  static la_ssize_t read_callback(archive* /*reader*/, void* self, const void** block) {
    auto& stream = *static_cast<PlainStream*>(self);
    try {
      const std::string_view bytes = stream.next();
      *block = bytes.data();
      return static_cast<la_ssize_t>(bytes.size());
    } catch (const std::exception&) {
      stream.failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  std::string finish() {
    while (!next().empty()) {
    }
    return to_hex(digest_.finish());
  }

  std::exception_ptr failure;

 private:
  SizeBudget& budget_;
  const ReadProgress& progress_;
  Archive raw_{archive_read_new(), archive_read_free};
  std::string buffer_ = std::string(kBlock, '\0');
  Digest digest_{kSha256Bytes};
  int64_t read_ = 0;
  bool has_ended_ = false;
};

std::string hash_of_file(FdRef file) {
  Digest digest(kSha256Bytes);
  std::string buffer(kBlock, '\0');
  for (std::string_view bytes; !(bytes = read_up_to(file, buffer)).empty();) digest.add(bytes);
  check(lseek(file.get(), 0, SEEK_SET), "read a layer");
  return to_hex(digest.finish());
}

}  // namespace

std::string unpack_archive(FdRef file, LayerUnpacker& unpacker, SizeBudget& budget,
                           const ReadProgress& progress) {
  PlainStream stream(file, budget, progress);
  const Archive tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  archive_read_support_format_empty(tar.get());
  try {
    if (archive_read_open(tar.get(), &stream, nullptr, PlainStream::read_callback, nullptr) !=
        ARCHIVE_OK)
      throw NoArchive("it is no tar archive, plain or with gzip, zstd, xz or bzip2");
    unpacker.add_all(tar.get());
  } catch (const Error&) {
    if (stream.failure) std::rethrow_exception(stream.failure);
    throw;
  }
  return stream.finish();
}

void unpack_layer(FdRef directory, const ImageLayer& layer, LayerUnpacker& unpacker,
                  SizeBudget& budget, const ReadProgress& progress) {
  const Fd file = open_blob(directory, layer.path);
  if ((!layer.stored_hash.empty() && hash_of_file(file) != layer.stored_hash) ||
      unpack_archive(file, unpacker, budget, progress) != layer.plain_hash) {
    fail("the layer {} does not match its digest", layer.path);
  }
}

void unpack_directory(FdRef directory, LayerUnpacker& unpacker) {
  check(fchdir(directory.get()), "enter the directory");
  const Archive disk(archive_read_disk_new(), archive_read_free);
  archive_read_disk_set_symlink_physical(disk.get());
  archive_read_disk_set_behavior(disk.get(),
                                 ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS | ARCHIVE_READDISK_NO_XATTR |
                                     ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS);
  check_archive(disk.get(), archive_read_disk_open(disk.get(), "."));
  unpacker.add_all(disk.get(), true);
}

}  // namespace cordon::image
