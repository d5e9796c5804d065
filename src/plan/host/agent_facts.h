// The host's agent, and the programs that it cannot do without, as an image gets them.
#pragma once

#include <string>
#include <vector>

#include "plan/host/program_parts.h"
#include "policy/policy.h"

namespace cordon::plan {

struct Facts;

struct BroughtProgram {
  std::string name;
  std::string path;  // on the host
  bool is_helper = false;
  std::vector<std::string> command;
  // Hidden paths and credentials are in none of the host's parts: a directory that has one is
  // replaced by its other entries.
  std::vector<ProgramPart> parts;
  std::map<std::string, Stat> sources;  // of the host's parts
};

struct AgentFacts {
  std::vector<BroughtProgram> programs;
  std::string starter;
  std::string preload;
  std::vector<std::string> notices;
};

// Empty unless the policy has both an image and an agent. `facts.hidden` must be known.
AgentFacts gather_agent_facts(const policy::Policy& policy, const Facts& facts);

}  // namespace cordon::plan
