#include "plan/agent_view.h"

#include <algorithm>

#include "protocol/agent_paths.h"

namespace cordon::plan {
namespace {

constexpr MountReason kAgentMount("the agent", MountReason::Origin::toolchain);

void add_own_file(std::string_view target, const std::string& source, MountTree& tree) {
  tree.add({Mount::Kind::host, std::string(target), source, kAgentMount, false, false});
}

void add_host_part(const ProgramPart& part, const Stat& status, MountTree& tree) {
  // An idmapped mount costs an engine a second mount, which a public file does not need.
  constexpr mode_t kPublic = S_IROTH | S_IXOTH;
  const bool is_public =
      S_ISREG(status.st_mode) && ((status.st_mode >> 6) & kPublic & ~status.st_mode) == 0;
  tree.add({.kind = Mount::Kind::host,
            .target = part.target,
            .source = part.source,
            .reason = kAgentMount,
            .is_directory = S_ISDIR(status.st_mode),
            .shifted_owner = is_public ? std::nullopt : tree.idmap_owner_of(owner_of(status))});
}

void add_program_part(const ProgramPart& part, const BroughtProgram& program,
                      const AgentFacts& agent, MountTree& tree) {
  using enum ProgramPart::Kind;
  switch (part.kind) {
    case host: return add_host_part(part, program.sources.at(part.source), tree);
    case link: return tree.add({Mount::Kind::link, part.target, part.source, kAgentMount});
    case text: return tree.add_file(part.target, part.source, kAgentMount);
    case starter: return add_own_file(part.target, agent.starter, tree);
    case empty: return tree.add({Mount::Kind::directory, part.target, "", kAgentMount});
  }
}

}  // namespace

void add_agent_programs(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  namespace paths = protocol::agent;
  const AgentFacts& agent = facts.agent;
  Plan& plan = tree.plan();
  std::ranges::copy(agent.notices, std::back_inserter(plan.notices));
  if (policy.image && !facts.image && !policy.agent.profile.empty())
    plan.notices.emplace_back(
        "your agent is not sent to a remote engine, so its image must have one");
  if (agent.programs.empty()) return;
  add_own_file(paths::kPreload, agent.preload, tree);
  for (const BroughtProgram& program : agent.programs) {
    for (const ProgramPart& part : program.parts) add_program_part(part, program, agent, tree);
    std::string line;
    for (const std::string& word : program.command) line += word + '\0';
    tree.add_file(join(paths::kCommands, program.name), line, kAgentMount);
    add_own_file(join(program.is_helper ? paths::kHelpers : paths::kPrograms, program.name),
                 agent.starter, tree);
    plan.brought_programs.push_back({program.name, program.path, program.is_helper});
  }
}

void plan_agent_variables(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  if (!facts.image) return;
  std::erase_if(plan.environment, [&](const policy::Variable& variable) {
    const auto has_it = [&](const std::vector<policy::Variable>& list) {
      return std::ranges::count(list, variable.name, &policy::Variable::name) > 0;
    };
    return std::ranges::count(policy.agent.relocations, variable.name,
                              &policy::Relocation::variable) > 0 &&
           !has_it(policy.variables) && !has_it(facts.file_variables);
  });
  const auto path = std::ranges::find(plan.environment, "PATH", &policy::Variable::name);
  if (path == plan.environment.end()) return;
  const auto brings = [&](bool is_helper) {
    return std::ranges::count(plan.brought_programs, is_helper, &ProgramPlan::is_helper) > 0;
  };
  std::string value = path->value.value_or("");
  if (brings(false)) value = fmt::format("{}:{}", protocol::agent::kPrograms, value);
  if (brings(true)) value = fmt::format("{}:{}", value, protocol::agent::kHelpers);
  path->value = value;
}

}  // namespace cordon::plan
