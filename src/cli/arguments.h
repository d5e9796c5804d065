// Command-line parsing, on the C library's getopt_long.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/help.h"

namespace cordon::cli {

using Arguments = std::vector<std::string>;

// Thrown for --help, before the command has done anything.
struct HelpWanted {
  Help help;
};

// Whether the argument is --quiet, -q or --debug, which may also precede the command's name.
bool is_global_option(std::string_view argument);

class Parser {
 public:
  // `usage` and `example` follow "cordon " in the help.
  Parser(std::string usage, std::string about, std::string example);

  // Options added from here on are listed under this title.
  void section(std::string title) { section_ = std::move(title); }
  // `name` has no leading dashes. An option may be repeated; `action` is called for each value.
  void option(const char* name, const char* value_name, const char* help,
              std::function<void(const std::string&)> action);
  // Gives the option that was added last, which takes a value, a short form such as -f.
  void abbreviate(char letter);
  void flag(const char* name, const char* help, bool& target);

  struct Operands {
    Arguments before;  // non-option arguments before "--"
    Arguments after;
  };
  Operands parse(const Arguments& arguments, size_t max_before);
  // Parses options up to the first non-option argument, and returns the argv that starts there.
  Arguments parse_until_command(const Arguments& arguments);

 private:
  Operands read(const Arguments& arguments, bool stop_at_operand);
  [[noreturn]] void reject(std::string_view argument) const;

  Help help_;
  std::string section_ = "Options";
  std::vector<std::function<void(const std::string&)>> actions_;  // one for each option
};

}  // namespace cordon::cli
