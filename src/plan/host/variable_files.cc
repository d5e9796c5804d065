#include "plan/host/variable_files.h"

#include <map>

#include "base/error.h"
#include "base/path.h"
#include "policy/variables.h"

namespace cordon::plan {

std::vector<policy::Variable> read_variable_file(const std::string& written, const Place& place) {
  static std::map<std::string, std::vector<policy::Variable>> piped;
  if (const auto found = piped.find(written); found != piped.end()) return found->second;
  const std::string path = absolute_path(written, place.current_directory, place.caller.home.path);
  check_no_symlink_escape("--env-file", resolve_path(path), place);
  std::string content;
  try {
    content = read_all(open_file(kCurrentDirectory, path, O_RDONLY | O_NOCTTY), 4 << 20);
  } catch (const Error& error) {
    fail("--env-file {}: {}", written, describe_errno(error.code()));
  }
  std::vector<policy::Variable> variables = policy::parse_variable_file(content, written);
  if (!is_lasting_file(path)) piped[written] = variables;
  return variables;
}

bool is_lasting_file(const std::string& path) {
  const ResolvedPath file = resolve_path(path);
  return file.exists() && S_ISREG(file.status.st_mode) && !is_within(path, "/dev") &&
         !is_within(path, "/proc");
}

}  // namespace cordon::plan
