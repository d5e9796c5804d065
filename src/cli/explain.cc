#include "cli/explain.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/network_summary.h"
#include "plan/devcontainer_plan.h"
#include "plan/path_access.h"
#include "protocol/git_wire.h"
#include "sys/landlock.h"

namespace cordon::cli {
namespace {

PlanSection describe_sandbox(const plan::Plan& plan) {
  PlanSection section{"Sandbox",
                      {{"name", plan.name}, {"backend", std::string(plan.backend.name)}}};
  if (plan.remote) {
    section.add("place", plan.remote->place);
    if (!plan.remote->image.empty()) section.add("image", plan.remote->image);
    if (!plan.remote->expense.empty()) section.add("creates", plan.remote->expense);
  }
  if (plan.machine) section.add("machine", plan.machine->text());
  if (plan.image) {
    const std::string id = plan.image->id.empty() ? "not there yet" : plan.image->id.substr(0, 12);
    section.add("image", fmt::format("{}  ({})", plan.image->name, id));
  }
  section.add("workspace", plan.workspace);
  section.add("mode",
              fmt::format("{} ({})", policy::name_of(plan.mode), plan::name_of(plan.strategy)));
  return section;
}

PlanSection describe_files(const plan::Plan& plan) {
  PlanSection section{plan.remote
                          ? "Files (besides the remote machine's own programs; only these are sent)"
                          : "Files (nothing else is there)"};
  for (const plan::Mount& mount : plan.mounts) {
    if (plan::is_worth_showing(mount))
      section.add(plan::access_of(mount, plan),
                  fmt::format("{}  ({})", mount.target, mount.reason.text));
  }
  for (const plan::StagedTreePlan& tree : plan.trees) {
    for (const std::string& path : tree.hidden) section.add("hidden", join(tree.path, path));
  }
  return section;
}

PlanSection describe_process(const plan::Plan& plan) {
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
  PlanSection section{"Process", {{"directory", plan.start_directory()}}};
  if (plan.image) section.add("sudo", plan.users.has_sudo ? "allowed" : "only for root");
  section.add("user", plan.remote ? fmt::format("{} inside", plan.inside.uid)
                                  : fmt::format("{} inside, {} on the host", plan.inside.uid,
                                                plan.outside.uid));
  if (plan.subordinate_ids) {
    section.add("more users",
                fmt::format("1 to {} inside, from {} on the host",
                            plan.subordinate_ids->users.count, plan.subordinate_ids->users.first));
  }
  if (plan.has_vm_root) {
    section.add("privileges", "all, as the machine's root; every guard is outside the machine");
    if (plan.disk) section.add("engine", "Docker, on the disk " + plan.disk->file);
  } else {
    section.add("capabilities", capabilities.empty() ? "none" : join_strings(capabilities, " "));
    section.add("system calls",
                plan.filter.forbid_set_id ? "allow list; no set-id bits" : "allow list");
    section.add("nesting", plan.filter.allow_nesting ? "allowed" : "refused");
  }
  section.add("trace", plan.filter.trace ? "programs and denied files are logged" : "off");
  section.add("Landlock", landlock);
  section.add("variables", join_strings(names, " "));
  return section;
}

PlanSection describe_devcontainer(const plan::Plan& plan) {
  PlanSection section{"Dev container"};
  if (!plan.devcontainer) return section;
  const plan::DevcontainerPlan& planned = *plan.devcontainer;
  const policy::Devcontainer& source = *planned.source;
  section.add("file", source.path + (source.is_trusted ? "  (trusted)" : "  (not trusted)"));
  if (source.makes_image) {
    const std::string note = planned.has_image ? "" : "  (at the first start)";
    section.add(source.build ? "build" : "pull",
                (source.build ? source.build->dockerfile : source.image) + note);
    for (const policy::Feature& feature : source.features) section.add("feature", feature.id);
  }
  if (!planned.settings.user().empty()) section.add("user", planned.settings.user());
  if (const std::vector<std::string> names = planned.settings.variable_names(); !names.empty())
    section.add("variables", join_strings(names, " "));
  if (!planned.link.empty())
    section.add("link", fmt::format("{} to {}", planned.link, source.link_target));
  for (const policy::Publication& each : plan.network.published) {
    if (each.may_move)
      section.add("port", fmt::format("{} at {}, if that is free", each.port, each.host_port));
  }
  for (const plan::PlannedStep& step : planned.steps) {
    for (const policy::LifecycleCommand& command : step.commands)
      section.add("runs", fmt::format("{}: {}", policy::name_of(step.stage), command.text));
  }
  for (const std::string& each : planned.settings.ignored) section.add("ignored", each);
  return section;
}

PlanSection describe_agent(const plan::Plan& plan) {
  const plan::HomePlan& home = plan.home_contents;
  PlanSection section{"Agent (what you have of these, without credentials)"};
  for (const plan::ProgramPlan& each : plan.brought_programs) {
    section.add("program", fmt::format("{}  (read-only{})", each.path,
                                       each.is_helper ? "; unless the image has one" : ""));
  }
  for (const plan::Import& each : home.imports) section.add("copied", each.source);
  for (const policy::ImportedSettings& each : home.settings)
    section.add("merged", "~/" + each.path);
  for (const policy::HomeFile& each : home.login_files) {
    section.add("login",
                fmt::format("~/{}{}{}  (shared as {})", each.path, each.keys.empty() ? "" : ":",
                            join_strings(each.keys, ","), home.login));
  }
  return section;
}

PlanSection describe_git(const plan::GitPlan& git) {
  PlanSection section{"Git"};
  for (const protocol::GitRemoteGrant& remote : git.proxy.remotes) {
    section.add("fetch",
                fmt::format("{}  ({})", remote.name, protocol::without_login(remote.urls.front())));
    if (remote.branches.empty()) continue;
    for (const std::string& url : remote.push_urls.empty() ? remote.urls : remote.push_urls) {
      section.add("push", fmt::format("{} to {}  ({})", join_strings(remote.branches, " "),
                                      remote.name, protocol::without_login(url)));
    }
  }
  if (git.proxy.signs) section.add("sign", "commits and tags, with your key on the host");
  if (git.goes_unsigned) section.add("sign", "no, although you do outside; see --git-sign");
  if (!git.keys_left_out.empty()) section.add("left out", join_strings(git.keys_left_out, " "));
  return section;
}

PlanSection describe_limits(const plan::LimitPlan& limits) {
  PlanSection section{"Limits"};
  for (const auto& [name, limit, value] : plan::list_limits(limits)) {
    section.add(
        name, fmt::format("{}, by {}{}", value, plan::name_of(limit.enforcer),
                          limit.enforcer == protocol::Enforcer::watchdog ? " (approximate)" : ""));
  }
  return section;
}

PlanSection describe_notes(const plan::Plan& plan) {
  PlanSection section{"Notes"};
  for (const auto* notes : {&plan.notices, &plan.caveats}) {
    for (const std::string& note : *notes) section.add("", note);
  }
  return section;
}

std::string summarise_workspace(const plan::Plan& plan) {
  using enum policy::WorkspaceMode;
  if (plan.mode == readonly) return "It can read the project, and change nothing in it.";
  if (plan.mode == direct) return "It writes straight into your project, with no review.";
  return plan.staging.auto_applies
             ? "It works on a private copy of the project. Safe changes reach your files at once, "
               "and the others wait for you."
             : "It works on a private copy of the project. No change reaches your files until you "
               "apply it.";
}

std::string summarise_limits(const plan::LimitPlan& limits) {
  std::vector<std::string> listed;
  for (const plan::NamedLimit& each : plan::list_limits(limits))
    listed.push_back(fmt::format("{} {}", each.name, each.text));
  return listed.empty() ? "It has no limits."
                        : fmt::format("Its limits are: {}.", join_strings(listed, ", "));
}

std::string summarise_access(const policy::NetworkAccess& access) {
  constexpr size_t kMaxNamed = 6;
  std::vector<std::string> targets;
  if (access.mode != policy::NetworkMode::none) {
    if (access.mode != policy::NetworkMode::allowlist) targets.emplace_back("the public internet");
    for (const policy::Rule& rule : access.allow) {
      const std::string& name = rule.preset.starts_with('@') ? rule.preset : rule.text;
      if (std::ranges::count(targets, name) == 0) targets.push_back(name);
    }
  }
  for (const uint16_t port : access.host_ports)
    targets.push_back(fmt::format("port {} of this machine", port));
  std::string text = targets.empty() ? "It can reach nothing on the network"
                                     : "It can reach " + first_few(targets, kMaxNamed);
  if (!targets.empty() && !access.deny.empty())
    text += ", except for " + count_of(access.deny.size(), "deny rule");
  return text + (access.asks ? ". Any other connection waits for your answer." : ".");
}

}  // namespace

std::vector<PlanSection> sections_of(const plan::Plan& plan) {
  std::vector<PlanSection> sections = {
      describe_sandbox(plan), describe_devcontainer(plan),
      describe_files(plan),   describe_agent(plan),
      describe_process(plan), {"Network", describe_network(plan.network)},
      describe_git(plan.git), describe_limits(plan.limits),
      describe_notes(plan)};
  std::erase_if(sections, [](const PlanSection& section) { return section.rows.empty(); });
  return sections;
}

std::string describe_plan(const plan::Plan& plan) {
  std::string text;
  for (const PlanSection& section : sections_of(plan)) {
    text += (text.empty() ? "" : "\n") + section.title + "\n";
    for (const auto& [label, value] : section.rows) {
      text += label.empty() ? fmt::format("  - {}\n", printable(value))
                            : fmt::format("  {:<13} {}\n", label, printable(value));
    }
  }
  if (plan.remote && !plan.remote->manifest.empty())
    text += "\nManifest\n" + printable(plan.remote->manifest, "\n");
  return text;
}

std::vector<std::string> summarise_plan(const plan::Plan& plan) {
  std::vector<std::string> sentences = {summarise_workspace(plan)};
  std::vector<std::string> read;
  std::vector<std::string> written;
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == plan::Mount::Kind::host && mount.reason.is_requested())
      (mount.writable ? written : read).push_back(mount.target);
  }
  sentences.push_back(
      fmt::format("Outside the project it can read {}the programs and settings listed here. The "
                  "rest of your home is hidden.",
                  read.empty() ? "" : join_strings(read, ", ") + ", and "));
  if (!written.empty())
    sentences.push_back(fmt::format("It writes straight into {}.", join_strings(written, ", ")));
  sentences.push_back(summarise_access(plan.network.access));
  for (const policy::SecretUse& secret : plan.network.access.secrets) {
    if (secret.written.empty()) continue;
    sentences.push_back(fmt::format("It can use the secret {} with {}, and cannot read it.",
                                    secret.name, join_strings(secret.written, ", ")));
  }
  for (const protocol::GitRemoteGrant& remote : plan.git.proxy.remotes) {
    sentences.push_back(fmt::format(
        "It can fetch from {}{}.", remote.name,
        remote.branches.empty() ? "" : ", and push to " + join_strings(remote.branches, ", ")));
  }
  sentences.push_back(summarise_limits(plan.limits));
  return sentences;
}

}  // namespace cordon::cli
