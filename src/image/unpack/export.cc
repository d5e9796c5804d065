#include "image/unpack/export.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "image/unpack/layer_unpacker.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

using Sink = std::function<void(std::string_view bytes)>;
using Header = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

class TarWriter {
 public:
  explicit TarWriter(Sink sink) : sink_(std::move(sink)) {
    archive_write_set_format_pax_restricted(tar_.get());
    // Go's tar reader knows only this notation of extended attributes.
    archive_write_set_format_option(tar_.get(), "pax", "xattrheader", "SCHILY");
    archive_write_set_bytes_per_block(tar_.get(), 256 << 10);
    archive_write_set_bytes_in_last_block(tar_.get(), 512);
    verify(archive_write_open(tar_.get(), this, nullptr, write_callback, nullptr));
  }
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter() { archive_write_fail(tar_.get()); }

  static Header header(const std::string& path, mode_t mode, uint64_t size) {
    Header entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), mode);
    archive_entry_set_size(entry.get(), static_cast<int64_t>(size));
    return entry;
  }

  void begin(const Header& entry) { verify(archive_write_header(tar_.get(), entry.get())); }
  void write(std::string_view bytes) {
    const ssize_t count = archive_write_data(tar_.get(), bytes.data(), bytes.size());
    verify(count < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
  }
  void add(const std::string& path, std::string_view content) {
    begin(header(path, S_IFREG | 0644, content.size()));
    write(content);
  }
  void finish() { verify(archive_write_close(tar_.get())); }

 private:
  // Exceptions must not unwind through libarchive.
  static la_ssize_t write_callback(archive* /*writer*/, void* self, const void* block,
                                   size_t size) {
    auto& writer = *static_cast<TarWriter*>(self);
    try {
      writer.sink_({static_cast<const char*>(block), size});
      return static_cast<la_ssize_t>(size);
    } catch (const std::exception&) {
      writer.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void verify(long status) {
    if (failure_) std::rethrow_exception(failure_);
    check_archive(tar_.get(), status);
  }

  Sink sink_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, decltype(&archive_write_free)> tar_{archive_write_new(),
                                                               archive_write_free};
};

Header header_of(const std::string& path, const Stat& status, const Attributes& attributes) {
  Header entry = TarWriter::header(path, (status.st_mode & S_IFMT) | attributes.mode, 0);
  archive_entry_set_uid(entry.get(), attributes.owner.uid);
  archive_entry_set_gid(entry.get(), attributes.owner.gid);
  archive_entry_set_mtime(entry.get(), status.st_mtim.tv_sec, 0);
  for (const auto& [name, value] : attributes.xattrs)
    archive_entry_xattr_add_entry(entry.get(), name.c_str(), value.data(), value.size());
  return entry;
}

void write_layer(const Layer& layer, const Sink& sink,
                 const std::function<void(uint64_t bytes)>& progress) {
  const AttributeTable table = layer.read_attributes();
  TarWriter tar(sink);
  std::map<ino_t, std::string> first_links;
  std::string buffer(256 << 10, '\0');
  const auto add = [&](FdRef directory, const std::string& name, const std::string& path,
                       const Stat& status) {
    if (name.starts_with(kWhiteoutPrefix))
      fail("/{} cannot be in an archive, where such a name marks a removed file", path);
    if (is_whiteout(status.st_mode)) {
      tar.add(join(parent_of(path), std::string(kWhiteoutPrefix) + name), "");
      return false;
    }
    const auto listed = table.find(path);
    const Header entry = header_of(
        path, status,
        listed != table.end() ? listed->second : Attributes{{}, status.st_mode & ALLPERMS});
    bool has_content = S_ISREG(status.st_mode);
    if (has_content && status.st_nlink > 1) {
      const auto [first, is_new] = first_links.try_emplace(status.st_ino, path);
      has_content = is_new;
      if (!is_new) archive_entry_set_hardlink(entry.get(), first->second.c_str());
    }
    if (S_ISLNK(status.st_mode))
      archive_entry_set_symlink(entry.get(), read_link(directory, name).c_str());
    if (has_content) archive_entry_set_size(entry.get(), status.st_size);
    tar.begin(entry);
    if (!has_content) return true;
    const Fd file = open_beneath(directory, name, O_RDONLY);
    for (std::string_view bytes; !(bytes = read_up_to(file, buffer)).empty();) tar.write(bytes);
    progress(status.st_size);
    return true;
  };
  walk_tree(open_file(kCurrentDirectory, layer.files(), kOpenDirectory), add);
  tar.finish();
}

struct Blob {
  std::string hash;
  uint64_t size = 0;

  [[nodiscard]] std::string path() const { return "blobs/sha256/" + hash; }
  [[nodiscard]] Json descriptor(std::string_view type) const {
    return {{"mediaType", fmt::format("application/vnd.oci.image.{}", type)},
            {"digest", "sha256:" + hash},
            {"size", size}};
  }
};

Blob add_document(TarWriter& tar, const Json& document) {
  const std::string text = document.dump();
  Blob blob{sha256_hex(text), text.size()};
  tar.add(blob.path(), text);
  return blob;
}

// An engine refuses a history that does not have one entry for each layer.
Json configuration_for(const StoredImage& image, const Json::List& digests) {
  Json configuration = image.configuration();
  configuration.set("rootfs", {{"type", "layers"}, {"diff_ids", digests}});
  const auto has_layer = [](const Json& step) { return step["empty_layer"] != Json(true); };
  if (std::ranges::count_if(configuration["history"].items(), has_layer) != std::ssize(digests))
    configuration.set("history", Json::List(digests.size(), Json(Json::Object())));
  return configuration;
}

}  // namespace

// A header comes before its content and has its size and name, so each layer is written twice:
// first only to find those.
void export_image(const StoredImage& image, const std::string& name, FdRef destination,
                  const std::function<void(uint64_t bytes)>& progress) {
  TarWriter tar([&](std::string_view bytes) { write_all(destination, bytes, "the archive"); });
  for (const char* directory : {"blobs", "blobs/sha256"})
    tar.begin(TarWriter::header(directory, S_IFDIR | 0755, 0));
  Json::List digests;
  Json::List descriptors;
  std::vector<std::string> paths;
  for (const Layer& layer : image.layers) {
    Digest digest(kSha256Bytes);
    Blob blob;
    const auto measure = [&](std::string_view bytes) {
      digest.add(bytes);
      blob.size += bytes.size();
    };
    write_layer(layer, measure, progress);
    blob.hash = to_hex(digest.finish());
    if (std::ranges::count(paths, blob.path()) == 0) {
      tar.begin(TarWriter::header(blob.path(), S_IFREG | 0644, blob.size));
      write_layer(
          layer, [&](std::string_view bytes) { tar.write(bytes); }, progress);
    }
    digests.emplace_back("sha256:" + blob.hash);
    descriptors.push_back(blob.descriptor("layer.v1.tar"));
    paths.push_back(blob.path());
  }
  const Blob configuration = add_document(tar, configuration_for(image, digests));
  const Blob manifest =
      add_document(tar, {{"schemaVersion", 2},
                         {"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                         {"config", configuration.descriptor("config.v1+json")},
                         {"layers", descriptors}});
  Json listed = manifest.descriptor("manifest.v1+json");
  if (!name.empty()) listed.set("annotations", {{"org.opencontainers.image.ref.name", name}});
  tar.add("oci-layout", Json{{"imageLayoutVersion", "1.0.0"}}.dump());
  tar.add("index.json", Json{{"schemaVersion", 2}, {"manifests", Json::array({listed})}}.dump());
  const Json saved = {{"Config", configuration.path()},
                      {"RepoTags", name.empty() ? Json::array() : Json::array({Json(name)})},
                      {"Layers", paths}};
  tar.add("manifest.json", Json::array({saved}).dump());
  tar.finish();
}

}  // namespace cordon::image
