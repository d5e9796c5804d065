#include "workspace/git/refs.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace cordon::workspace {
namespace {

// The ref name on a line of "packed-refs"; empty for the header or a tag's peeled value.
std::string_view packed_name(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || !is_object_id(line.substr(0, space))) return {};
  return line.substr(space + 1);
}

}  // namespace

bool is_ref_name(std::string_view name) {
  if (name == "HEAD") return true;
  const auto is_forbidden = [](char letter) {
    return static_cast<unsigned char>(letter) <= ' ' ||
           std::string_view("\x7f~^:?*[\\").find(letter) != std::string_view::npos;
  };
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.starts_with("refs/") && std::ranges::none_of(name, is_forbidden) && !has("..") &&
         !has("/.") && !has("//") && !has("@{") && !has(".lock/") && !name.ends_with(".lock") &&
         !name.ends_with('/') && !name.ends_with('.');
}

bool is_object_id(std::string_view text) {
  return (text.size() == 2 * kSha1Bytes || text.size() == 2 * kSha256Bytes) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_branch_or_head(std::string_view name) {
  return name == "HEAD" || is_within(name, "refs/heads");
}

std::string_view stash_id_of(std::string_view line) {
  line.remove_prefix(std::min(line.find(' '), line.size() - 1) + 1);
  return line.substr(0, line.find(' '));
}

std::string reflog_message(const RefChange& ref) {
  switch (ref.arrival) {
    case RefChange::Arrival::replayed: return "cordon: replay the sandbox's commits";
    case RefChange::Arrival::merged: return "cordon: merge the sandbox's commits";
    case RefChange::Arrival::undone: return "cordon: undo";
    default: return "cordon: apply";
  }
}

GitFileReader git_files_in(TreeReader& tree, const std::string& directory) {
  return [&tree, directory](const std::string& name, size_t limit) {
    return tree.read(join(directory, name), limit);
  };
}

Refs::Refs(Values values, std::string stashes)
    : read_([stashes = std::move(stashes)](const std::string& name, size_t) {
        return name == kStashLog ? std::optional(stashes) : std::nullopt;
      }),
      packed_(std::move(values)) {}

std::string Refs::stashes() const { return read_(kStashLog, kMaxPackedRefsBytes).value_or(""); }

Refs::Refs(GitFileReader read)
    : read_(std::move(read)), packed_text_(read_(kPackedRefs, kMaxPackedRefsBytes).value_or("")) {
  for (const std::string_view line : split(packed_text_, '\n')) {
    const std::string_view name = packed_name(line);
    if (name != "HEAD" && is_ref_name(name)) packed_.emplace(name, line.substr(0, line.find(' ')));
  }
}

std::optional<std::string> Refs::value_of(const std::string& name) const {
  const std::optional<std::string> loose = read_(name, 4096);
  if (!loose) {
    const auto found = packed_.find(name);
    return found != packed_.end() ? found->second : "";
  }
  const std::string_view value = trim(*loose);
  const bool is_symbolic = value.starts_with("ref: refs/") && is_ref_name(value.substr(5));
  return is_object_id(value) || is_symbolic ? std::optional(std::string(value)) : std::nullopt;
}

std::string Refs::packed_without(const PathSet& names) const {
  std::string text;
  bool dropped = false;
  for (const std::string_view line : split(packed_text_, '\n')) {
    if (!line.starts_with('^')) dropped = names.contains(packed_name(line));
    if (!dropped) text.append(line) += '\n';
  }
  return text;
}

}  // namespace cordon::workspace
