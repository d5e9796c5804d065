// A command's description, from which its --help, man page and completions are generated.
#pragma once

#include <string>
#include <vector>

namespace cordon::cli {

struct Help {
  struct Option {
    const char* name;        // without its dashes
    const char* value_name;  // null for a flag
    const char* help;
    std::string section;
    char letter = 0;  // of its short form
  };

  std::string usage;  // printed after "cordon ", as is `example`
  std::string about;
  std::string example;
  std::vector<Option> options;

  [[nodiscard]] std::string text() const;
};

}  // namespace cordon::cli
