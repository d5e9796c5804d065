#include "plan/host/agent_facts.h"

#include <algorithm>
#include <set>

#include "plan/host/entries.h"
#include "plan/host/facts.h"
#include "policy/tools.h"

namespace cordon::plan {
namespace {

// A mask needs its mount point at the host's own path to be kept in place. So what must not be seen
// is left out instead.
class PartFilter {
 public:
  PartFilter(const Facts& facts, BroughtProgram& program) : facts_(facts), program_(program) {
    for (const auto& [path, hidden] : facts.hidden.paths) withheld_.insert(path);
    withheld_.insert({facts.place.state_directory.path, facts.place.cache_directory});
  }

  void add(const ProgramPart& part) {
    if (part.kind != ProgramPart::Kind::host) return program_.parts.push_back(part);
    const ResolvedPath source = resolve_own(part.source, facts_.place);
    if (!source.links.empty()) fail("{} has become a link", part.source);
    if (source.is_directory()) withhold_credentials(source.path);
    add_host(part.target, source.path, source.status);
  }

 private:
  void withhold_credentials(const std::string& top) {
    const Fd directory = try_open(kCurrentDirectory, top, O_PATH);
    for (const std::string_view name : policy::kCredentialFiles) {
      const std::optional<Stat> status = try_stat(directory, std::string(name));
      if (status && !S_ISDIR(status->st_mode)) withheld_.insert(join(top, name));
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): only along the withheld paths
  void add_host(const std::string& target, const std::string& source, const Stat& status) {
    if (is_within_any(source, withheld_)) return;
    if (S_ISLNK(status.st_mode)) {
      return program_.parts.push_back(
          {ProgramPart::Kind::link, target, read_link(kCurrentDirectory, source)});
    }
    const auto next = withheld_.upper_bound(source);
    if (next == withheld_.end() || !is_within(*next, source)) {
      if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return;
      program_.parts.push_back({ProgramPart::Kind::host, target, source});
      program_.sources[source] = status;
      return;
    }
    for (const DirectoryEntry& entry : entries_of(source)) {
      const std::string path = join(source, entry.name);
      if (const std::optional<Stat> inner = try_stat(kCurrentDirectory, path))
        add_host(join(target, entry.name), path, *inner);
    }
  }

  const Facts& facts_;
  BroughtProgram& program_;
  std::set<std::string, PathOrder> withheld_;
};

void bring_program(const std::string& name, bool is_helper, const Facts& facts, AgentFacts& agent) {
  // A path names the image's own program.
  if (name.find('/') != std::string::npos) return;
  BroughtProgram program{name, find_own_program(name, facts.place), is_helper};
  if (program.path.empty()) return;
  try {
    if (is_within_any(resolve_path(program.path).path, facts.hidden.paths)) fail("it is hidden");
    const ProgramParts found = find_program_parts(name, program.path, facts.place);
    program.command = found.command;
    PartFilter filter(facts, program);
    for (const ProgramPart& part : found.parts) filter.add(part);
    agent.programs.push_back(std::move(program));
  } catch (const Error& error) {
    agent.notices.push_back(
        fmt::format("your {} is not brought into the image: {}", program.path, error.what()));
  }
}

}  // namespace

AgentFacts gather_agent_facts(const policy::Policy& policy, const Facts& facts) {
  AgentFacts agent;
  const std::string& name =
      policy.agent.command.empty() ? policy.agent.profile : policy.agent.command;
  if (!policy.image || name.empty()) return agent;
  bring_program(name, false, facts, agent);
  for (const std::string& helper :
       std::set(policy.agent.helpers.begin(), policy.agent.helpers.end())) {
    const bool is_in_image = helper == "bash" && facts.image && facts.image->has_bash;
    if (helper != name && !is_in_image) bring_program(helper, true, facts, agent);
  }
  if (agent.programs.empty()) return agent;
  agent.starter = find_helper("cordon-agent-start");
  agent.preload = find_helper("cordon-agent-preload.so");
  return agent;
}

}  // namespace cordon::plan
