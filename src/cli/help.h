// What a command says of itself. Its --help, its man page and its completions are made from this.
#pragma once

#include <string>
#include <vector>

namespace cordon {

struct Help {
  struct Option {
    const char* name;        // without its dashes
    const char* value_name;  // null for a flag
    const char* help;
    std::string section;
  };

  std::string usage;  // follows "cordon ", as the example does
  std::string about;
  std::string example;
  std::vector<Option> options;

  [[nodiscard]] std::string text() const;
};

}  // namespace cordon
