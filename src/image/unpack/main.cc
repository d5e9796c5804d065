// cordon-image: unpacks one image into a draft directory. It parses untrusted input, so it is a
// separate program that can write only to that directory.
#include <sys/prctl.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>

#include "base/codec.h"
#include "base/record.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "image/record.h"
#include "image/unpack/archives.h"
#include "sys/debug_log.h"
#include "sys/landlock.h"
#include "sys/packets.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

void confine(bool reads_directory) {
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  const int abi = landlock_abi();
  Ruleset rules(abi, abi >= kLandlockFilesAbi);
  rules.allow(kImageDraftFd, true, Access::write, "the draft");
  if (reads_directory) rules.allow(kImageSourceFd, true, Access::read, "the source");
  rules.enforce();
}

class Import {
 public:
  Import(std::string tag, uint64_t limit) : tag_(std::move(tag)), limit_(limit) {
    make_directory(kImageDraftFd, "image", S_IRWXU);
    image_ = open_file(kImageDraftFd, "image", kOpenDirectory);
  }

  // An archive is first unpacked as a plain root filesystem. If that turns out to contain an image
  // manifest, the layers are then unpacked from it.
  void from(const Stat& source) {
    if (S_ISDIR(source.st_mode)) {
      if (from_layers(kImageSourceFd)) return;
      return fill_root(
          [](RootWriter& root, SizeBudget&) { unpack_directory(kImageSourceFd, root); });
    }
    status_.total = source.st_size;
    fill_root([this](RootWriter& root, SizeBudget& budget) {
      unpack_archive(kImageSourceFd, root, budget, progress_);
    });
    check(renameat(image_.get(), kImageRoot, kImageDraftFd, "archive"), "move the archive");
    if (from_layers(open_file(kImageDraftFd, "archive", kOpenDirectory))) return;
    check(renameat(kImageDraftFd, "archive", image_.get(), kImageRoot), "move the root");
  }

  void finish() {
    if (!has_layers_ && !tag_.empty()) fail("it is a plain root, which has no tags");
    if (!has_layers_ && record_.bytes == 0) fail("it holds no files");
    record_.imported = wall_clock_now();
    create_file(image_, kImageRecord, encode_record(record_), 0600);
  }

 private:
  // The size limit applies separately to the decompressed archives and to the unpacked files.
  void fill_root(const std::function<void(RootWriter&, SizeBudget&)>& unpack) {
    make_directory(image_, kImageRoot, 0755);
    const Fd directory = open_file(image_, kImageRoot, kOpenDirectory);
    SizeBudget files(limit_);
    SizeBudget archives(limit_);
    RootWriter root(directory, files);
    unpack(root, archives);
    root.add_mount_points();
    record_ = {root.hash(), root.bytes()};
  }

  bool from_layers(FdRef directory) {
    const std::optional<ImageManifest> manifest = read_manifest(directory, tag_);
    has_layers_ = manifest.has_value();
    if (manifest && !try_stat(kImageRootsFd, manifest->id)) {
      status_ = {};
      for (const ImageLayer& layer : manifest->layers)
        status_.total += stat_of(open_blob(directory, layer.path)).st_size;
      fill_root([&](RootWriter& root, SizeBudget& budget) {
        for (const ImageLayer& layer : manifest->layers)
          unpack_layer(directory, layer, root, budget, progress_);
      });
    }
    if (manifest) record_ = {manifest->id, record_.bytes, 0, manifest->environment};
    return has_layers_;
  }

  std::string tag_;
  uint64_t limit_;
  Fd image_;
  ImageRecord record_;
  bool has_layers_ = false;
  ImageProgress status_;
  // EPIPE means that the parent has abandoned the import.
  ReadProgress progress_ = [this](uint64_t bytes) {
    status_.done += bytes;
    if (bytes > 0 && send_packet(kImageProgressFd, encoded(status_)) == EPIPE) _exit(1);
  };
};

void run(const std::vector<std::string>& arguments) {
  // Names in a pax header are UTF-8, and libarchive converts them to the locale's encoding.
  setlocale(LC_CTYPE, "C.UTF-8");
  umask(022);
  const Stat source = stat_of(kImageSourceFd);
  confine(S_ISDIR(source.st_mode));
  Import import(arguments.at(0), parse_number<uint64_t>(arguments.at(1)).value());
  import.from(source);
  debug("unpacked the image");
  import.finish();
}

}  // namespace
}  // namespace cordon::image

int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::image;
  if (argc != 3) {
    fputs("cordon-image is started by `cordon image`, not by hand\n", stderr);
    return 125;
  }
  set_debug_name("cordon-image");
  inherit_debug_log();
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    const std::string packet =
        encoded(ImageProgress{.error = std::string(error.what()).substr(0, 2000)});
    return write(kImageProgressFd, packet.data(), packet.size()) < 0 ? 125 : 1;
  }
}
