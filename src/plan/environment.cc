#include "plan/environment.h"

#include <algorithm>
#include <array>
#include <map>

#include "sys/error.h"

namespace cordon {
namespace {

constexpr auto kPassed = std::to_array<std::string_view>(
    {"PATH", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "TZ", "EDITOR", "VISUAL",
     "PAGER", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
     // Listed one by one, because ssh users tunnel anything under a name that starts with LC_.
     "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
     "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME"});

bool passes(const std::string& name) {
  return std::ranges::count(kPassed, name) > 0 ||
         std::ranges::count(toolchain_variables(), name) > 0;
}

}  // namespace

void plan_environment(const Policy& policy, const Facts& facts, Plan& plan) {
  const Caller& caller = facts.place.caller;
  std::map<std::string, std::optional<std::string>> values = {
      {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
      {"HOME", caller.home_as_named},
      {"USER", caller.name},
      {"LOGNAME", caller.name},
      {"PWD", plan.workdir},
      {"CORDON_SANDBOX", plan.name}};
  for (const Variable& variable : facts.caller_variables) {
    if (passes(variable.name)) values[variable.name] = variable.value;
  }
  for (const auto& [name, value] : plan.network.variables) values[name] = value;
  for (const auto list : {std::span(facts.file_variables),
                          std::span(policy.variables).subspan(policy.early_variables)}) {
    for (const Variable& variable : list) {
      const auto own = std::ranges::find(facts.caller_variables, variable.name, &Variable::name);
      if (variable.value) {
        values[variable.name] = variable.value;
      } else if (own != facts.caller_variables.end()) {
        values[variable.name] = own->value;
      } else {
        plan.notices.push_back(fmt::format("{} is not set, so it is not passed in", variable.name));
      }
    }
  }
  for (const SecretUse& secret : policy.network.secrets) values[secret.name] = secret.placeholder();
  for (auto& [name, value] : values) plan.environment.push_back({name, std::move(value)});
}

}  // namespace cordon
