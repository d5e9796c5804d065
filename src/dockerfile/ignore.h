// The patterns of a .dockerignore file, and of COPY --exclude. Unlike git's, each is anchored at
// the top, and an exception can bring back a file from an ignored directory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon::dockerfile {

class IgnoreRules {
 public:
  static IgnoreRules parse_file(std::string_view text);
  void add(std::string_view pattern);

  // A path is relative, and the empty one is never ignored.
  [[nodiscard]] bool ignores(std::string_view path) const;
  // Whether an exception may match something in an ignored directory.
  [[nodiscard]] bool may_keep_beneath(std::string_view directory) const;

 private:
  struct Rule {
    std::vector<std::string> names;
    std::string glob;  // also matches all that is beneath a match
    bool is_exception = false;
  };
  std::vector<Rule> rules_;
};

}  // namespace cordon::dockerfile
