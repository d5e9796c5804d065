// Reads git's refs: loose ref files, which override the entries in "packed-refs".
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "workspace/manifest.h"

namespace cordon::workspace {

inline constexpr const char* kPackedRefs = "packed-refs";
inline constexpr size_t kMaxPackedRefsBytes = 256 << 20;

// "HEAD", or a name under "refs/" that git would accept.
bool is_ref_name(std::string_view name);
bool is_object_id(std::string_view text);

// Reads a file by its path relative to one git directory.
using GitFileReader =
    std::function<std::optional<std::string>(const std::string& name, size_t limit)>;

// A ref's value is an object id or "ref: NAME", or empty if the ref does not exist.
class Refs {
 public:
  explicit Refs(GitFileReader read);

  // Returns nullopt if the loose ref file is malformed.
  [[nodiscard]] std::optional<std::string> value_of(const std::string& name) const;
  [[nodiscard]] const std::map<std::string, std::string, PathOrder>& packed() const {
    return packed_;
  }

  // The content of "packed-refs" without `names`.
  [[nodiscard]] std::string packed_without(const PathSet& names) const;

 private:
  GitFileReader read_;
  std::string packed_text_;
  std::map<std::string, std::string, PathOrder> packed_;
};

}  // namespace cordon::workspace
