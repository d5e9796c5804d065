// Works out all that one of the host's programs needs in order to run in an image: its package, its
// interpreter and their libraries. protocol/agent_paths.h says how these are laid out.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "plan/host/place.h"

namespace cordon::plan {

struct ProgramPart {
  enum class Kind : uint8_t {
    host,     // the host's file or directory `source`
    link,     // a symlink to `source`
    text,     // a file with `source` as its content
    starter,  // cordon-agent-start
    empty,    // an empty directory
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::empty; }

  Kind kind = Kind::host;
  std::string target;  // inside
  std::string source;
  static auto fields(auto& self) { return std::tie(self.kind, self.target, self.source); }
};

struct ProgramParts {
  std::vector<std::string> command;  // with paths inside
  std::vector<ProgramPart> parts;
  static auto fields(auto& self) { return std::tie(self.command, self.parts); }
};

// Where a shell would find `name`, leaving out the workspace and what a sandbox may have written.
// Empty if there is none.
std::string find_own_program(const std::string& name, const Place& place);

// Throws if the program is of a kind that cannot be brought, or if a sandbox may have written a
// part of it. The subprocesses that this runs are cached.
ProgramParts find_program_parts(const std::string& name, const std::string& path,
                                const Place& place);

// Throws if `path` is missing, or if a sandbox or a repository may have supplied it.
ResolvedPath resolve_own(const std::string& path, const Place& place);

}  // namespace cordon::plan
