// cordon-image: reads and writes the archives of images. It parses untrusted input, so it is a
// separate program that can write only to a draft directory.
#include <linux/capability.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>

#include "base/codec.h"
#include "base/record.h"
#include "base/text.h"
#include "image/helper_protocol.h"
#include "image/unpack/export.h"
#include "image/unpack/import.h"
#include "sys/capabilities.h"
#include "sys/debug_log.h"
#include "sys/landlock.h"
#include "sys/packets.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

// Either path may be empty.
void confine(const std::string& readable, const std::string& writable) {
  give_up_capabilities(CapabilitySet{1} << CAP_MKNOD);
  const int abi = landlock_abi();
  Ruleset rules(abi, abi >= kLandlockFilesAbi);
  if (!readable.empty())
    rules.allow(open_file(kCurrentDirectory, readable, O_PATH), true, Access::read, readable);
  if (!writable.empty()) {
    const Fd directory = open_file(kCurrentDirectory, writable, O_PATH);
    rules.allow(directory, true, Access::write, writable);
    rules.allow_whiteouts(directory);
  }
  if (S_ISDIR(stat_of(kImageArchiveFd).st_mode))
    rules.allow(kImageArchiveFd, true, Access::read, "the source");
  rules.enforce();
}

class Reporter {
 public:
  void begin(uint64_t total) { status_ = {0, total}; }

  // EPIPE means that the parent has abandoned the work.
  ReadProgress progress = [this](uint64_t bytes) {
    constexpr uint64_t kStep = 64 << 10;
    const bool is_due = (status_.done + bytes) / kStep != status_.done / kStep;
    status_.done += bytes;
    if (is_due && send_packet(kImageProgressFd, encoded(status_)) == EPIPE) _exit(1);
  };

 private:
  ImageProgress status_;
};

uint64_t limit_in(const std::string& text) { return parse_number<uint64_t>(text).value(); }

void run_import(const std::vector<std::string>& arguments, Reporter& reporter) {
  const ImageStore store(arguments.at(1));
  const std::string& draft = arguments.at(2);
  confine(join(store.path(), kLayersDirectory), draft);
  const ImageRecord record =
      unpack_image(store, {kImageArchiveFd, draft, arguments.at(3), limit_in(arguments.at(4)),
                           arguments.at(5) == "reuse",
                           [&](uint64_t total) { reporter.begin(total); }, reporter.progress});
  debug("unpacked the image");
  create_file(kCurrentDirectory, join(draft, kImageRecord), encode_record(record), 0600);
}

void run_unpack(const std::vector<std::string>& arguments, Reporter& reporter) {
  const Layer layer{"", arguments.at(1)};
  confine("", layer.directory);
  LayerWriter writer({}, layer);
  writer.implied_owner = kNoOwner;
  SizeBudget files(limit_in(arguments.at(2)));
  SizeBudget archives = files;
  LayerUnpacker unpacker(writer, files);
  try {
    unpack_archive(kImageArchiveFd, unpacker, archives, reporter.progress);
  } catch (const NoArchive& error) {
    debug("{}", error.what());
  }
  if (unpacker.entries() == 0) return remove_tree(kCurrentDirectory, layer.files());
  writer.finish();
}

void run_export(const std::vector<std::string>& arguments, Reporter& reporter) {
  const ImageStore store(arguments.at(1));
  confine(store.path(), "");
  const StoredImage image = store.read(arguments.at(2)).value();
  reporter.begin(2 * image.record.bytes);
  export_image(image, arguments.at(3), kImageArchiveFd, reporter.progress);
}

void run(const std::vector<std::string>& arguments) {
  // Names in a pax header are UTF-8, and libarchive converts them to the locale's encoding.
  setlocale(LC_CTYPE, "C.UTF-8");
  umask(022);
  Reporter reporter;
  const std::string& verb = arguments.front();
  (verb == "import" ? run_import : verb == "unpack" ? run_unpack : run_export)(arguments, reporter);
}

}  // namespace
}  // namespace cordon::image

int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::image;
  if (argc < 4) {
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
