#include "image/unpack/import.h"

#include <cstdio>

#include "base/error.h"
#include "base/wall_clock.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

Layer drafted_layer(const ImportRequest& request, const std::string& id) {
  Layer layer{id, join(join(request.draft, kLayersDirectory), id)};
  make_directories(layer.directory, S_IRWXU);
  return layer;
}

// OCI's chain id. A layer's files depend on those below it, through symlinks and whiteouts.
std::string chain_id(const std::vector<Layer>& below, const std::string& plain_hash) {
  return below.empty()
             ? plain_hash
             : sha256_hex(fmt::format("sha256:{} sha256:{}", below.back().id, plain_hash));
}

std::optional<ImageRecord> unpack_layers(const ImageStore& store, const ImportRequest& request,
                                         FdRef directory) {
  const std::optional<ImageManifest> manifest = read_manifest(directory, request.tag);
  if (!manifest) return std::nullopt;
  uint64_t total = 0;
  for (const ImageLayer& each : manifest->layers)
    total += stat_of(open_blob(directory, each.path)).st_size;
  request.on_pass(total);
  SizeBudget files(request.limit);
  SizeBudget archives(request.limit);
  std::vector<Layer> layers;
  for (const ImageLayer& each : manifest->layers) {
    const std::string id = chain_id(layers, each.plain_hash);
    if (const std::optional<Layer> stored =
            request.reuses_layers ? store.find_layer(id) : std::nullopt) {
      request.progress(stat_of(open_blob(directory, each.path)).st_size);
      layers.push_back(*stored);
      continue;
    }
    LayerWriter writer(layers, drafted_layer(request, id));
    LayerUnpacker unpacker(writer, files);
    unpack_layer(directory, each, unpacker, archives, request.progress);
    layers.push_back(writer.finish());
  }
  ImageRecord record = make_record(layers, Json::parse(manifest->configuration, SIZE_MAX));
  record.id = manifest->id;
  return record;
}

}  // namespace

// An archive is first unpacked as a plain root file system. If that turns out to contain an image's
// manifest, the layers are then unpacked from it.
ImageRecord unpack_image(const ImageStore& store, const ImportRequest& request) {
  const Stat source = stat_of(request.source);
  const bool is_directory = S_ISDIR(source.st_mode);
  if (is_directory) {
    if (auto record = unpack_layers(store, request, request.source)) return *record;
  }
  LayerWriter writer({}, drafted_layer(request, "source"));
  SizeBudget files(request.limit);
  SizeBudget archives(request.limit);
  LayerUnpacker unpacker(writer, files);
  unpacker.start_hash();
  if (is_directory) {
    unpack_directory(request.source, unpacker);
  } else {
    request.on_pass(source.st_size);
    unpack_archive(request.source, unpacker, archives, request.progress);
  }
  const Layer plain = writer.finish();
  if (!is_directory) {
    const Fd contents = open_file(kCurrentDirectory, plain.files(), kOpenDirectory);
    if (auto record = unpack_layers(store, request, contents)) {
      remove_tree(kCurrentDirectory, plain.directory);  // or it would be flushed with the layers
      return *record;
    }
  }
  if (!request.tag.empty()) fail("it is a plain root, which has no tags");
  if (plain.bytes() == 0) fail("it holds no files");
  // No tar archive is this short, so no chain id is the same.
  const Layer layer = drafted_layer(request, sha256_hex("root " + unpacker.hash()));
  check(rename(plain.directory.c_str(), layer.directory.c_str()), "move the root");
  return make_record({layer}, blank_configuration());
}

}  // namespace cordon::image
