#include "workspace/git_objects.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <set>

#include "sys/path.h"
#include "sys/text.h"
#include "workspace/git_refs.h"
#include "workspace/hash.h"

namespace cordon {
namespace {

// Passes the content on in pieces for as long as `take` wants more. Returns whether it got all.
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

}  // namespace

size_t count_new_commits(TreeReader& tree, const std::string& objects, const std::string& tip,
                         const std::function<bool(const std::string& path)>& is_new) {
  size_t count = 0;
  std::set<std::string> seen;
  for (std::vector<std::string> waiting = {tip}; !waiting.empty();) {
    const std::string id = std::move(waiting.back());
    waiting.pop_back();
    if (!is_object_id(id) || !seen.insert(id).second) continue;
    const std::string path = join(join(objects, id.substr(0, 2)), id.substr(2));
    if (!is_new(path) || !tree.stamp(path).is_file()) continue;
    std::string start;
    inflate_file(tree.open(path),
                 [&](std::string_view piece) { return (start += piece).size() < 4096; });
    if (!start.starts_with("commit ")) continue;
    ++count;
    for (const std::string_view line :
         split(std::string_view(start).substr(0, start.find("\n\n")), '\n')) {
      if (line.starts_with("parent ")) waiting.emplace_back(line.substr(7));
    }
  }
  return count;
}

bool is_true_to_its_name(TreeReader& tree, const std::string& path) {
  const std::string id = std::string(name_of(parent_of(path))).append(name_of(path));
  if (!is_object_id(id)) return true;
  GitHash hash(id.size() / 2);
  const auto add = [&](std::string_view piece) {
    hash.add(piece);
    return true;
  };
  return inflate_file(tree.open(path), add) && to_hex(hash.finish()) == id;
}

}  // namespace cordon
