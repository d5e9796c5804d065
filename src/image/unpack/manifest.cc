#include "image/unpack/manifest.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "image/store.h"
#include "sys/files.h"

namespace cordon::image {
namespace {

std::string hash_in(const Json& digest) {
  constexpr std::string_view kKind = "sha256:";
  const std::string& text = digest.string();
  if (!text.starts_with(kKind) || text.size() != kKind.size() + 2 * kSha256Bytes ||
      text.find_first_not_of("0123456789abcdef", kKind.size()) != std::string::npos) {
    fail("'{}' is not a SHA-256 digest", text.substr(0, 200));
  }
  return text.substr(kKind.size());
}

std::string read_document(FdRef directory, const std::string& path) {
  return read_all(open_blob(directory, path), 8 << 20);
}

Json parse_document(const std::string& text) { return Json::parse(text, SIZE_MAX); }

std::string read_blob(FdRef directory, const Json& descriptor) {
  const std::string hash = hash_in(descriptor.at("digest"));
  std::string text = read_document(directory, "blobs/sha256/" + hash);
  if (sha256_hex(text) != hash) fail("the blob {} does not match its digest", hash);
  return text;
}

bool matches_host_platform(const Json& platform) {
  return platform.text("os", "linux") == "linux" &&
         platform.text("architecture", kArchitecture) == kArchitecture;
}

// `tags_of` gives the tags of an image in the list.
Json choose(const Json& images, const std::string& tag, const auto& tags_of) {
  std::vector<std::string> known;
  std::vector<Json> fitting;
  for (const Json& image : images.items()) {
    if (!matches_host_platform(image["platform"])) continue;
    const std::vector<std::string> tags = tags_of(image);
    known.insert(known.end(), tags.begin(), tags.end());
    if (tag.empty() || std::ranges::count(tags, tag) > 0) fitting.push_back(image);
  }
  if (fitting.empty() && tag.empty()) fail("it holds no image for linux/{}", kArchitecture);
  // Untagged images are variants for one architecture, and the first is the most general.
  if (fitting.empty() || (tag.empty() && fitting.size() > 1 && !known.empty()))
    fail("choose one of its images with --tag: {}", join_strings(known, ", "));
  return fitting.front();
}

ImageManifest manifest_from_config(const std::string& text, std::vector<ImageLayer> layers) {
  const Json config = parse_document(text);
  if (!matches_host_platform(config)) {
    fail("it is for {}/{}, and this machine is linux/{}", config.text("os", "linux"),
         config.text("architecture", ""), kArchitecture);
  }
  const Json::List& plain = config.at("rootfs").at("diff_ids").items();
  if (plain.size() != layers.size())
    fail("its manifest and its configuration list different layers");
  for (size_t index = 0; index < layers.size(); ++index)
    layers[index].plain_hash = hash_in(plain.at(index));
  if (layers.size() > kMaxLayers)
    fail("it has {} layers, and the limit is {}", layers.size(), kMaxLayers);
  return {sha256_hex(text), text, config["config"].texts("Env"), std::move(layers)};
}

ImageManifest read_layout(FdRef directory, std::string tag) {
  const auto tags_of = [](const Json& image) {
    std::vector<std::string> tags;
    for (const char* key : {"org.opencontainers.image.ref.name", "io.containerd.image.name"}) {
      if (std::string name = image["annotations"].text(key, ""); !name.empty())
        tags.push_back(std::move(name));
    }
    return tags;
  };
  // Each digest covers every document below it, so this loop cannot meet a cycle.
  Json document = parse_document(read_document(directory, "index.json"));
  while (document.find("manifests") != nullptr)
    document = parse_document(
        read_blob(directory, choose(document.at("manifests"), std::exchange(tag, {}), tags_of)));
  std::vector<ImageLayer> layers;
  for (const Json& layer : document.at("layers").items()) {
    const std::string hash = hash_in(layer.at("digest"));
    layers.push_back({"blobs/sha256/" + hash, hash});
  }
  return manifest_from_config(read_blob(directory, document.at("config")), std::move(layers));
}

ImageManifest read_saved(FdRef directory, const std::string& tag) {
  const Json image = choose(parse_document(read_document(directory, "manifest.json")), tag,
                            [](const Json& each) { return each.texts("RepoTags"); });
  std::vector<ImageLayer> layers;
  for (const Json& path : image.at("Layers").items()) layers.push_back({path.string()});
  // `docker save` names the config file after its digest.
  const std::string& path = image.at("Config").string();
  ImageManifest manifest = manifest_from_config(read_document(directory, path), std::move(layers));
  if (base_name(path).find(manifest.id) == std::string_view::npos)
    fail("its configuration does not match its digest");
  return manifest;
}

}  // namespace

Fd open_blob(FdRef directory, const std::string& path) {
  Fd file = try_open_in_root(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) fail_errno("read {}", path);
  if (!S_ISREG(stat_of(file).st_mode)) fail("{} is not a file", path);
  return file;
}

std::optional<ImageManifest> read_manifest(FdRef directory, const std::string& tag) {
  const auto has = [&](const char* name) { return try_stat(directory, name).has_value(); };
  if (has("bin") || has("usr")) return std::nullopt;
  try {
    if (has("manifest.json")) return read_saved(directory, tag);
    if (has("oci-layout") || has("index.json")) return read_layout(directory, tag);
  } catch (const JsonError& error) {
    fail("its manifest is malformed: {}", error.what());
  }
  return std::nullopt;
}

}  // namespace cordon::image
