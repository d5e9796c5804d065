// Git's references as it stores them: one file each, over the list in "packed-refs".
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "workspace/baseline.h"

namespace cordon {

inline constexpr const char* kPackedRefs = "packed-refs";
inline constexpr size_t kLargestPackedRefs = 256 << 20;

// "HEAD", or a name under "refs/" that git would accept.
bool is_ref_name(std::string_view name);
bool is_object_id(std::string_view text);

// Reads a file of one git folder by its name there.
using GitFileReader =
    std::function<std::optional<std::string>(const std::string& name, size_t limit)>;

// A value is an object's id or "ref: NAME", and empty for no reference.
class Refs {
 public:
  explicit Refs(GitFileReader read);

  // Nothing if its file holds anything else.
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

}  // namespace cordon
