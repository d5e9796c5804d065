#include "workspace/git/objects.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

// Decompresses `file` and passes the pieces to `take` until that returns false. Returns whether the
// whole stream was read.
bool inflate_file(FdRef file, const std::function<bool(std::string_view piece)>& take) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);
  std::array<char, 16 << 10> input;
  std::array<char, 16 << 10> output;
  for (int state = Z_OK; state != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.avail_in = read_up_to(file, input).size();
      stream.next_in = reinterpret_cast<Bytef*>(input.data());
    }
    stream.next_out = reinterpret_cast<Bytef*>(output.data());
    stream.avail_out = output.size();
    state = inflate(&stream, Z_NO_FLUSH);
    if (state != Z_OK && state != Z_STREAM_END) return false;
    if (!take({output.data(), output.size() - stream.avail_out})) return false;
  }
  return true;
}

std::string loose_path(const std::string& objects, const std::string& id) {
  return join(join(objects, id.substr(0, 2)), id.substr(2));
}

// Searches a version 2 pack index: an 8-byte header, a 256-entry fan-out table, then sorted ids.
bool pack_index_contains(FdRef index, const std::string& id) {
  constexpr off_t kIds = 8 + 256 * 4;
  const auto read_at = [&](off_t offset, size_t size) {
    std::string bytes(size, '\0');
    return pread(index.get(), bytes.data(), size, offset) < 0 ? "" : to_hex(bytes);
  };
  const size_t width = id.size() / 2;
  size_t low = 0;
  for (size_t high = parse_number<uint32_t>(read_at(kIds - 4, 4), 16).value_or(0); low < high;) {
    const size_t middle = (low + high) / 2;
    const std::string found = read_at(kIds + static_cast<off_t>(middle * width), width);
    if (found == id) return true;
    if (found < id) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return false;
}

bool ends_with_its_checksum(FdRef file, size_t hash_bytes) {
  Digest hash(hash_bytes);
  std::array<char, 64 << 10> block;
  std::string tail;
  for (std::string_view bytes; !(bytes = read_up_to(file, block)).empty();) {
    tail += bytes;
    const size_t spent = tail.size() - std::min(tail.size(), hash_bytes);
    hash.add(std::string_view(tail).substr(0, spent));
    tail.erase(0, spent);
  }
  return hash.finish() == tail;
}

}  // namespace

std::string common_directory_of(const std::string& git_directory) {
  const bool is_linked = base_name(parent_of(git_directory)) == "worktrees";
  return is_linked ? std::string(parent_of(parent_of(git_directory))) : git_directory;
}

std::string object_directory_of(const std::string& git_directory) {
  return join(common_directory_of(git_directory), "objects");
}

NewHistory trace_new_history(TreeReader& tree, const std::string& objects, const std::string& tip,
                             const std::function<bool(const std::string& path)>& is_new) {
  NewHistory history;
  std::set<std::string> seen;
  for (std::vector<std::string> waiting = {tip}; !waiting.empty();) {
    const std::string id = std::move(waiting.back());
    waiting.pop_back();
    if (!is_object_id(id) || !seen.insert(id).second) continue;
    const std::string path = loose_path(objects, id);
    if (!is_new(path) || !tree.stamp(path).is_file()) {
      history.depends_on.insert(id);
      continue;
    }
    std::string start;
    inflate_file(tree.open(path),
                 [&](std::string_view piece) { return (start += piece).size() < 4096; });
    if (!start.starts_with("commit ")) continue;
    ++history.commits;
    const std::string_view body = std::string_view(start).substr(start.find('\0') + 1);
    for (const std::string_view line : split(body.substr(0, body.find("\n\n")), '\n')) {
      if (line.starts_with("parent ") || line.starts_with("tree "))
        waiting.emplace_back(line.substr(line.find(' ') + 1));
    }
  }
  return history;
}

bool has_objects_elsewhere(TreeReader& tree, const std::string& objects) {
  return tree.stamp(objects).is_link() || tree.stamp(join(objects, "info/alternates")).is_file();
}

bool has_object(TreeReader& tree, const std::string& objects, const std::string& id) {
  // The empty tree is built into git, and need not be stored.
  if (id == to_hex(Digest(id.size() / 2).add(std::string_view("tree 0\0", 7)).finish()))
    return true;
  if (tree.stamp(loose_path(objects, id)).is_file()) return true;
  const std::string packs = join(objects, "pack");
  return std::ranges::any_of(tree.list(packs), [&](const DirectoryEntry& entry) {
    return S_ISREG(entry.type) && entry.name.ends_with(".idx") &&
           pack_index_contains(tree.open(join(packs, entry.name)), id);
  });
}

bool is_intact(FdRef file, const std::string& path) {
  if (path.ends_with(".pack") || path.ends_with(".idx")) {
    return ends_with_its_checksum(file, kSha1Bytes) ||
           (lseek(file.get(), 0, SEEK_SET) == 0 && ends_with_its_checksum(file, kSha256Bytes));
  }
  if (path.find("lfs/objects/") != std::string::npos) {
    Digest hash(kSha256Bytes);
    std::array<char, 64 << 10> block;
    for (std::string_view bytes; !(bytes = read_up_to(file, block)).empty();) hash.add(bytes);
    return to_hex(hash.finish()) == base_name(path);
  }
  const std::string id = std::string(base_name(parent_of(path))).append(base_name(path));
  if (!is_object_id(id)) return true;
  Digest hash(id.size() / 2);
  const auto add = [&](std::string_view piece) {
    hash.add(piece);
    return true;
  };
  return inflate_file(file, add) && to_hex(hash.finish()) == id;
}

}  // namespace cordon::workspace
