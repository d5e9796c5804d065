// Reads the user's own configuration of other tools. Nothing is taken from a file that a repository
// or a workload may have written, as it could name any host, directory or variable.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "plan/host/place.h"

namespace cordon::plan {

struct Location {
  std::string path;    // on the host; empty if no alternative is set
  std::string inside;  // where the tool looks without the user's variables and settings
};

class UserSettings {
 public:
  explicit UserSettings(const Place& place) : place_(place) {}

  // `location` is written as in policy/tools.h.
  Location locate(std::string_view location);
  // A tool's configuration files merged into one object, with its variables applied. Throws if a
  // file is malformed.
  const Json& of(std::string_view tool);
  // The most important file of that tool that exists, for messages.
  std::string origin_of(std::string_view tool);

  // These two give an empty value for a file that is missing or is not the user's own.
  std::string read(const std::string& path);
  Json read_yaml(const std::string& path);

  // What a tool prints about its built-in defaults; "" if it is missing or fails. It runs in /,
  // where no project's configuration applies. The answer is cached until the program changes.
  std::string ask(std::vector<std::string> command);
  // As `ask`, for a tool that prints YAML.
  Json ask_yaml(const std::vector<std::string>& command);

  [[nodiscard]] const Place& place() const { return place_; }

  std::vector<std::string> files;  // those that were read
  std::vector<std::string> notices;

 private:
  bool is_own(const std::string& path);
  std::string find_own_program(const std::string& name);
  std::string expand(std::string_view alternative);
  [[nodiscard]] Json cached_yaml(const std::string& text, const std::string& source) const;

  const Place& place_;
  std::map<std::string_view, Json> by_tool_;
  std::map<std::string_view, std::string> origins_;
};

// Expands ${NAME}, and the forms ${NAME:-DEFAULT}, ${NAME?} and ${env.NAME} of some tools.
std::string expand_variables(std::string text);
// Leaves a variable in the URL's path for the tool to expand, as it is most likely a token.
std::string expand_variables_in_url(std::string url);

// Whether `text` holds a URL with a password, or with a token as its user.
bool has_url_credential(std::string_view text);

// The paths beneath `root` that match `pattern`, whose parts may have wildcards. A wildcard skips
// symlinks to directories: each is an alias of a version, or leads out of what is shown.
std::vector<std::string> expand_pattern(const std::string& root, std::string_view pattern,
                                        bool wants_directories);

}  // namespace cordon::plan
