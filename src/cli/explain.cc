#include "cli/explain.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/network_summary.h"
#include "plan/path_access.h"
#include "protocol/git_wire.h"
#include "sys/landlock.h"

namespace cordon::cli {
namespace {

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<13} {}\n", label, printable(text));
}

std::string describe_files(const plan::Plan& plan) {
  std::string text =
      plan.remote ? "\nFiles (besides the remote machine's own programs; only these are sent)\n"
                  : "\nFiles (nothing else is there)\n";
  for (const plan::Mount& mount : plan.mounts) {
    if (plan::is_worth_showing(mount))
      text += row(plan::access_of(mount, plan),
                  fmt::format("{}  ({})", mount.target, mount.reason.text));
  }
  for (const plan::StagedTreePlan& tree : plan.trees) {
    for (const std::string& path : tree.hidden) text += row("hidden", join(tree.path, path));
  }
  return text;
}

std::string describe_process(const plan::Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.environment.size());
  for (const policy::Variable& variable : plan.environment) names.push_back(variable.name);
  const std::vector<std::string> capabilities = capability_names(plan.capabilities);
  std::string landlock =
      plan.landlock_abi == 0 ? "not available" : fmt::format("version {}", plan.landlock_abi);
  if (plan.landlock_files) landlock += ", files";
  if (plan.landlock_abi >= kLandlockScopesAbi) landlock += ", signals, abstract sockets";
  if (plan.remote) landlock = "if the remote machine supports it";
  if (plan.machine) landlock += "; applies to QEMU, not inside the VM";
  return "\nProcess\n" + row("directory", plan.workdir) +
         row("user", plan.remote ? fmt::format("{} inside", plan.inside.uid)
                                 : fmt::format("{} inside, {} on the host", plan.inside.uid,
                                               plan.outside.uid)) +
         (plan.subordinate_ids
              ? row("more users", fmt::format("1 to {} inside, from {} on the host",
                                              plan.subordinate_ids->users.count,
                                              plan.subordinate_ids->users.first))
              : "") +
         row("capabilities", capabilities.empty() ? "none" : join_strings(capabilities, " ")) +
         row("system calls",
             plan.filter.forbid_set_id ? "allow list; no set-id bits" : "allow list") +
         row("nesting", plan.filter.allow_nesting ? "allowed" : "refused") +
         row("trace", plan.filter.trace ? "programs and denied files are logged" : "off") +
         row("Landlock", landlock) + row("variables", join_strings(names, " "));
}

std::string describe_agent(const plan::HomePlan& home) {
  std::string text;
  for (const plan::Import& each : home.imports) text += row("copied", each.source);
  for (const policy::ImportedSettings& each : home.settings)
    text += row("merged", "~/" + each.path);
  for (const policy::HomeFile& each : home.login_files) {
    text += row("login",
                fmt::format("~/{}{}{}  (shared as {})", each.path, each.keys.empty() ? "" : ":",
                            join_strings(each.keys, ","), home.login));
  }
  return text.empty() ? "" : "\nAgent (what you have of these, without credentials)\n" + text;
}

std::string describe_git(const plan::GitPlan& git) {
  std::string text;
  for (const protocol::GitRemoteGrant& remote : git.proxy.remotes) {
    text += row("fetch",
                fmt::format("{}  ({})", remote.name, protocol::without_login(remote.urls.front())));
    if (remote.branches.empty()) continue;
    for (const std::string& url : remote.push_urls.empty() ? remote.urls : remote.push_urls) {
      text += row("push", fmt::format("{} to {}  ({})", join_strings(remote.branches, " "),
                                      remote.name, protocol::without_login(url)));
    }
  }
  if (git.proxy.signs) text += row("sign", "commits and tags, with your key on the host");
  if (git.goes_unsigned) text += row("sign", "no, although you do outside; see --git-sign");
  if (!git.keys_left_out.empty()) text += row("left out", join_strings(git.keys_left_out, " "));
  return text.empty() ? "" : "\nGit\n" + text;
}

std::string describe_remote(const plan::RemotePlan& remote) {
  return row("place", remote.place) + (remote.image.empty() ? "" : row("image", remote.image)) +
         (remote.expense.empty() ? "" : row("creates", remote.expense));
}

}  // namespace

std::string describe_plan(const plan::Plan& plan) {
  std::string text =
      "Sandbox\n" + row("name", plan.name) + row("backend", plan.backend.name) +
      (plan.remote ? describe_remote(*plan.remote) : "") +
      (plan.machine ? row("machine", plan.machine->text()) : "") +
      (plan.image
           ? row("image", fmt::format("{}  ({})", plan.image->name, plan.image->id.substr(0, 12)))
           : "") +
      row("workspace", plan.workspace) +
      row("mode",
          fmt::format("{} ({})", policy::name_of(plan.mode), plan::name_of(plan.strategy))) +
      describe_files(plan) + describe_agent(plan.home_contents) + describe_process(plan) +
      "\nNetwork\n";
  for (const auto& [label, description] : describe_network(plan.network))
    text += row(label, description);
  text += describe_git(plan.git) + "\nLimits\n";
  for (const auto& [name, limit, value] : plan::list_limits(plan.limits)) {
    text += row(
        name, fmt::format("{}, by {}{}", value, plan::name_of(limit.enforcer),
                          limit.enforcer == protocol::Enforcer::watchdog ? " (approximate)" : ""));
  }
  if (!plan.notices.empty() || !plan.caveats.empty()) text += "\nNotes\n";
  for (const auto* notes : {&plan.notices, &plan.caveats}) {
    for (const std::string& note : *notes) text += fmt::format("  - {}\n", printable(note));
  }
  if (plan.remote && !plan.remote->manifest.empty())
    text += "\nManifest\n" + printable(plan.remote->manifest, "\n");
  return text;
}

}  // namespace cordon::cli
