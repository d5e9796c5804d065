#include "plan/environment.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "plan/home_view.h"
#include "policy/placeholder.h"
#include "protocol/sudo.h"

namespace cordon::plan {
namespace {

constexpr auto kPassed = std::to_array<std::string_view>(
    {"PATH", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "TZ", "EDITOR", "VISUAL",
     "PAGER", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
     // Programs tell their terminal by these. Sockets and keys of a terminal, such as TMUX, stay
     // out.
     "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINAL_EMULATOR", "LC_TERMINAL",
     "LC_TERMINAL_VERSION", "VTE_VERSION", "KONSOLE_VERSION", "KITTY_WINDOW_ID", "WT_SESSION",
     "COLORFGBG", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "LS_COLORS",
     // Listed one by one, because ssh users tunnel anything under a name that starts with LC_.
     "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
     "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME"});

// Whether the variable refers to the host's programs or locales.
bool is_host_specific(const std::string& name) {
  return name == "PATH" || name == "SHELL" || name == "EDITOR" || name == "VISUAL" ||
         name == "PAGER" || name.starts_with("LANG") || name.starts_with("LC_") ||
         std::ranges::count(toolchain_variables(), name) > 0;
}

bool passes(const std::string& name, bool has_image) {
  if (is_host_specific(name) && has_image) return false;
  return std::ranges::count(kPassed, name) > 0 ||
         std::ranges::count(toolchain_variables(), name) > 0;
}

void add_image_variables(const Facts& facts,
                         std::map<std::string, std::optional<std::string>>& values) {
  values["SHELL"] = facts.image->has_bash ? "/bin/bash" : "/bin/sh";
  values["LANG"] = "C.UTF-8";
  for (const std::string& variable : facts.image->environment) {
    const size_t equals = variable.find('=');
    const std::string name = variable.substr(0, equals);
    const bool is_own = name == "HOME" || name == "PWD" || name == "CORDON_SANDBOX";
    if (equals != std::string::npos && !name.empty() && !is_own)
      values[name] = variable.substr(equals + 1);
  }
  if (facts.gpu.driver_parts.empty()) return;
  for (const auto& [name, directory] : {std::pair{"PATH", "bin"}, {"LD_LIBRARY_PATH", "lib"}}) {
    std::optional<std::string>& value = values[name];
    value = join(kGpuDirectory, directory) + (value.value_or("").empty() ? "" : ":" + *value);
  }
}

// The private home has a link to each toolchain in the caller's home, and room for what a tool
// writes beside it.
void follow_moved_home(const Facts& facts,
                       std::map<std::string, std::optional<std::string>>& values) {
  const std::string& own = facts.place.caller.home.path;
  for (auto& [name, value] : values) {
    if (value && std::ranges::count(toolchain_variables(), name) > 0 && is_within(*value, own) &&
        !is_within(*value, facts.place.workspace.path) && value->find(':') == std::string::npos)
      value = rebase_path(*value, own, private_home_path(facts));
  }
}

}  // namespace

void plan_environment(const policy::Policy& policy, const Facts& facts,
                      const WorkloadUser& workload_user, Plan& plan) {
  std::map<std::string, std::optional<std::string>> values = {
      {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
      {"HOME", home_as_named(facts)},
      {"USER", workload_user.name},
      {"LOGNAME", workload_user.name},
      {"PWD", plan.workdir},
      {"CORDON_SANDBOX", plan.name}};
  for (const policy::Variable& variable : facts.caller_variables) {
    if (passes(variable.name, facts.image || plan.backend.traits.is_remote()))
      values[variable.name] = variable.value;
  }
  if (plan.backend.traits.remote_kind == protocol::RemoteKind::jail) values["LANG"] = "C.UTF-8";
  // In a remote container, the guest adds the image's own PATH.
  if (plan.backend.traits.remote_kind == protocol::RemoteKind::containers) values.erase("PATH");
  if (facts.image) {
    add_image_variables(facts, values);
  } else if (plan.users.has_image_home && plan.jail.has_mounts) {
    follow_moved_home(facts, values);
  }
  if (plan.backend.traits.view == FileView::rules) {
    values["HOME"] = plan.home;
    values["PWD"] = plan.inside_path(plan.workdir);
    values["TMPDIR"] = plan.inside_path("/tmp");
    values["GIT_CONFIG_SYSTEM"] = plan.inside_path(join(kOwnDirectory, "gitconfig"));
  }
  // fakeroot tries the real chown first, and fails on the EINVAL that an unmapped id gives.
  if (!plan.subordinate_ids && !plan.has_vm_root) values["FAKEROOTDONTTRYCHOWN"] = "1";
  for (const auto& [name, value] : plan.view_variables) values[name] = value;
  for (const auto& [name, value] : plan.network.variables) values[name] = value;
  for (const auto list : {std::span(facts.file_variables),
                          std::span(policy.variables).subspan(policy.early_variables)}) {
    for (const policy::Variable& variable : list) {
      const auto own =
          std::ranges::find(facts.caller_variables, variable.name, &policy::Variable::name);
      if (variable.value) {
        values[variable.name] = variable.value;
      } else if (own != facts.caller_variables.end()) {
        values[variable.name] = own->value;
      } else {
        plan.notices.push_back(fmt::format("{} is not set, so it is not passed in", variable.name));
      }
    }
  }
  if (plan.users.has_sudo && !facts.image)
    values["PATH"] = fmt::format("{}:{}", protocol::kSudoDirectory, values["PATH"].value_or(""));
  if (!plan.java_options.empty()) {
    std::optional<std::string>& options = values["JAVA_TOOL_OPTIONS"];
    options = join_strings(plan.java_options, " ") + (options ? " " + *options : "");
  }
  for (const policy::SecretUse& secret : policy.network.secrets) {
    if (secret.is_login()) continue;
    const auto shaped = facts.placeholders.find(secret.name);
    values[secret.name] = shaped != facts.placeholders.end()
                              ? shaped->second
                              : policy::plain_placeholder(secret.name);
  }
  for (auto& [name, value] : values) plan.environment.push_back({name, std::move(value)});
}

}  // namespace cordon::plan
