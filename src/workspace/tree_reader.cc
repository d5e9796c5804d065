#include "workspace/tree_reader.h"

#include <xxhash.h>

#include <array>
#include <memory>

#include "base/codec.h"
#include "base/path.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

using Block = std::array<char, 64 << 10>;

std::string as_bytes(XXH128_hash_t hash) { return encoded(hash.high64) + encoded(hash.low64); }

}  // namespace

const Fd& TreeReader::directory(std::string_view path) {
  if (!directory_ || path != directory_path_) {
    directory_ = open_own(root_, path, O_PATH | O_DIRECTORY);
    directory_path_ = path;
  }
  return directory_;
}

TreeReader::TreeReader(FdRef root, const std::vector<FdRef>& lower,
                       std::function<bool(std::string_view path)> is_below)
    : root_(root), is_below_(std::move(is_below)) {
  for (const FdRef layer : lower) lower_.emplace_back(layer);
}

TreeReader& TreeReader::layer_of(std::string_view path) {
  if (lower_.empty() || !is_below_(path) || stat_here(path)) return *this;
  return lower_.front().stat_here(path) ? lower_.front() : lower_.back();
}

std::optional<Stat> TreeReader::stat(std::string_view path) {
  return layer_of(path).stat_here(path);
}

std::optional<Stat> TreeReader::stat_here(std::string_view path) {
  const Fd& parent = directory(parent_of(path));
  if (!parent) return std::nullopt;
  return path.empty() ? stat_of(parent) : stat_own(parent, std::string(base_name(path)));
}

std::vector<DirectoryEntry> TreeReader::list(std::string_view path) {
  const Fd opened = open_own(root_, path, kOpenDirectory);
  auto entries = opened ? list_directory(opened) : std::vector<DirectoryEntry>();
  for (TreeReader& layer : lower_) {
    for (DirectoryEntry& entry : layer.list(path)) {
      const std::string inner = join(path, entry.name);
      if (&layer_of(inner) == &layer) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

Fd TreeReader::open(std::string_view path) {
  if (TreeReader& layer = layer_of(path); &layer != this) return layer.open(path);
  const Stamp found = stamp(path);
  const std::string name(base_name(path));
  if (found.is_link()) {
    return make_memory_file(read_link(open_own(directory_, name, O_PATH | O_NOFOLLOW), ""));
  }
  // O_NONBLOCK, in case a running workload has just replaced the file with a FIFO.
  Fd file = found.is_file() ? open_own(directory_, name, O_RDONLY | O_NONBLOCK | O_NOCTTY) : Fd();
  if (!file || !S_ISREG(stat_of(file).st_mode)) fail("{} changed while it was being read", path);
  return file;
}

std::optional<std::string> TreeReader::read(std::string_view path, size_t limit) {
  const Stamp found = stamp(path);
  if (!found.is_file() || found.size > limit) return std::nullopt;
  return read_all(open(path), limit);
}

bool same_bytes(FdRef left, FdRef right) {
  Block one;
  Block other;
  for (;;) {
    const std::string_view bytes = read_up_to(left, one);
    if (bytes != read_up_to(right, other)) return false;
    if (bytes.size() < one.size()) return true;
  }
}

std::string fingerprint(FdRef file) {
  Block block;
  std::string_view bytes = read_up_to(file, block);
  if (bytes.size() < block.size()) return fingerprint_of(bytes);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  for (; !bytes.empty(); bytes = read_up_to(file, block)) {
    XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
  }
  return as_bytes(XXH3_128bits_digest(state.get()));
}

std::string fingerprint_of(std::string_view bytes) {
  return as_bytes(XXH3_128bits(bytes.data(), bytes.size()));
}

}  // namespace cordon::workspace
