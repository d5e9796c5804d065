// Images, as a stranger made them.
#include <archive.h>
#include <archive_entry.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "image/unpack/layer_unpacker.h"
#include "image/unpack/manifest.h"
#include "scene.h"

// The fuzzer runs in a sandbox, and on Linux 6, Landlock refuses a whiteout there as it does any
// device. With EPERM in place of that EACCES, a layer's whiteouts become FIFOs.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int mknodat(int directory, const char* name, mode_t mode, dev_t device) noexcept {
  const auto result = static_cast<int>(syscall(SYS_mknodat, directory, name, mode, device));
  if (result < 0 && errno == EACCES && S_ISCHR(mode)) errno = EPERM;
  return result;
}

namespace cordon::fuzz {
namespace {

// A document a line. A fuzzer cannot guess a digest, so `@` stands for that of the one before.
// The last one is the index of a layout, and then the manifest of a saved archive.
void image_manifest(std::string_view input) {
  const std::string tag(take_part(input));
  remove_tree(kCurrentDirectory, "/tmp/image");
  make_directories("/tmp/image/blobs/sha256", 0755);
  const Fd top = open_file(kCurrentDirectory, "/tmp/image", kOpenDirectory);
  const bool is_saved = input.starts_with('\n');
  std::string digest = sha256_hex("");
  std::string document;
  for (int count = 0; count < 8 && !input.empty(); ++count) {
    document.clear();
    for (const char byte : take_part(input)) document += byte == '@' ? digest : std::string{byte};
    digest = sha256_hex(document);
    write_all(open_file(top, "blobs/sha256/" + digest, O_WRONLY | O_CREAT, 0644), document, digest);
  }
  create_file(top, is_saved ? "manifest.json" : "index.json", document, 0644);
  const std::optional<image::ImageManifest> manifest = image::read_manifest(top, tag);
  REQUIRE(manifest && try_stat(top, "blobs/sha256/" + manifest->id));
  for (const image::ImageLayer& layer : manifest->layers) {
    REQUIRE(layer.plain_hash.size() == digest.size());
    REQUIRE(is_saved || layer.path == "blobs/sha256/" + layer.stored_hash);
  }
}

Strings image_manifest_seeds() {
  const std::string config =
      R"({"os":"linux","config":{"Env":["A=b"]},"rootfs":{"diff_ids":["sha256:@"]}})"
      "\n";
  return {
      "a\n" + config + R"({"config":{"digest":"sha256:@"},"layers":[{"digest":"sha256:@"}]})" +
          "\n" + R"({"manifests":[{"digest":"sha256:@","platform":{"os":"linux"},)" +
          R"("annotations":{"org.opencontainers.image.ref.name":"a"}}]})",
      "a\n\n" + config + R"([{"Config":"blobs/sha256/@","RepoTags":["a"],"Layers":["l/a.tar"]}])"};
}

// An entry a line: a letter for its kind, its path, and after a space its target or its content.
std::string archive_of(std::string_view listing) {
  static const std::map<char, mode_t> kKinds = {
      {'d', S_IFDIR}, {'l', S_IFLNK}, {'c', S_IFCHR}, {'p', S_IFIFO}};
  std::string bytes(1 << 20, '\0');
  size_t size = 0;
  const std::unique_ptr<archive, decltype(&archive_write_free)> out(archive_write_new(),
                                                                    archive_write_free);
  archive_write_set_format_gnutar(out.get());
  archive_write_open_memory(out.get(), bytes.data(), bytes.size(), &size);
  for (int count = 0; count < 32 && listing.size() > 1; ++count) {
    const char kind = listing.front();
    listing.remove_prefix(1);
    std::string_view line = take_part(listing);
    const std::string path(take_part(line, ' '));
    const std::string rest(line);
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), (kKinds.contains(kind) ? kKinds.at(kind) : S_IFREG) |
                                            (kind == '0' ? 0 : 07777));
    if (kind == 'l') archive_entry_set_symlink(entry.get(), rest.c_str());
    if (kind == 'h') archive_entry_set_hardlink(entry.get(), rest.c_str());
    archive_entry_set_size(entry.get(), static_cast<int64_t>(rest.size()));
    if (archive_write_header(out.get(), entry.get()) >= ARCHIVE_WARN)
      archive_write_data(out.get(), rest.data(), rest.size());
  }
  archive_write_close(out.get());
  return bytes.substr(0, size);
}

// The listings of the layers, with a zero byte between two.
void image_layers(std::string_view input) {
  const Scene scene(true);
  image::SizeBudget budget(1 << 20);
  std::vector<image::Layer> layers;
  for (int count = 0; count < 4 && !input.empty(); ++count) {
    const std::string bytes = archive_of(take_part(input, '\0'));
    const std::unique_ptr<archive, decltype(&archive_read_free)> in(archive_read_new(),
                                                                    archive_read_free);
    archive_read_support_format_tar(in.get());
    image::check_archive(in.get(), archive_read_open_memory(in.get(), bytes.data(), bytes.size()));
    const image::Layer layer{"", fmt::format("/tmp/scene/to/{}", count)};
    make_directory(kCurrentDirectory, layer.directory, S_IRWXU);
    image::LayerWriter writer(layers, layer);
    image::LayerUnpacker(writer, budget).add_all(in.get());
    layers.push_back(writer.finish());
    for (const auto& [path, attributes] : layer.read_attributes())
      REQUIRE(
          !image::is_whiteout(stat_entry(kCurrentDirectory, join(layer.files(), path))->st_mode));
  }
  const image::Stack stack(layers);
  stack.walk("", [&](const image::StackEntry& entry, FdRef /*holder*/) {
    REQUIRE(stack.find(entry.path, image::FollowLast::no).value().layer == entry.layer);
    return true;
  });
}

Strings image_layers_seeds() {
  using namespace std::string_literals;
  return {"da\nfa/b x\nha/c a/b\ncn\npq\n0z\0fa/.wh..wh..opq\nf.wh.z\nlb a\nfb/e y"s,
          "doutside\nll ../outside\nfl/decoy x\nhh l/decoy\0fl/.wh.decoy"s,
          "letc /tmp/scene/outside\nll ../outside/decoy\nhh l\nfl x"};
}

const Registration kImages[] = {{"image-manifest", {image_manifest, image_manifest_seeds}},
                                {"image-layers", {image_layers, image_layers_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
