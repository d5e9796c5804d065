#include "ops/learn.h"

#include <algorithm>

#include "base/text.h"
#include "plan/layers/ceiling.h"
#include "plan/path_access.h"
#include "policy/address_kind.h"
#include "policy/settings.h"

namespace cordon::ops {
namespace {

constexpr const char* kWasDenied = "was denied";

class Proposal {
 public:
  Proposal(const policy::Policy& policy, const plan::Place& place, const runtime::RunResult& result)
      : policy_(policy), place_(place), result_(result), used_(result.footprint) {}

  std::vector<policy::PolicyLine> make() {
    for (const policy::Assignment& each : policy_.assignments) {
      if (!each.is_inherited) keep_if_needed(each);
    }
    for (const supervisor::Footprint::Connection& connection : used_.connections)
      add_connection(connection);
    for (const protocol::Incident& incident : result_.incidents.list) add_incident(incident);
    add_denied_paths();
    return std::move(lines_);
  }

 private:
  void add(std::string_view option, std::string value, std::string remark, bool is_active = true) {
    if (!ceiling_.admits(policy::assignment_of(option, value))) {
      remark = fmt::format("{}, but {} forbids it", kWasDenied, plan::kCeilingFile);
      is_active = false;
    }
    const auto is_same = [&](const policy::PolicyLine& line) {
      return line.assignment.option() == option && line.assignment.value == value;
    };
    if (std::ranges::none_of(lines_, is_same) ||
        !policy::assignment_of(option, "").setting->has(policy::Setting::list))
      lines_.push_back(
          {policy::assignment_of(option, std::move(value)), std::move(remark), is_active});
  }

  // Writes `path` as a policy file in the workspace would: relative to "." or "~" where possible.
  [[nodiscard]] std::string portable(std::string_view path) const {
    if (is_within(path, place_.workspace.path))
      return join(".", relative_to(path, place_.workspace.path));
    const std::string& home = place_.caller.home.path;
    return is_within(path, home) ? join("~", relative_to(path, home)) : std::string(path);
  }

  void keep_if_needed(const policy::Assignment& each) {
    const std::string_view option = each.option();
    if (option == "allow" || option == "workspace" ||
        (option == "network" && policy_.network.mode != policy::NetworkMode::none))
      return;
    if (option.find("secret") != std::string_view::npos &&
        !used_.secrets.contains(each.value.substr(0, each.value.find_first_of("@=")))) {
      return;
    }
    if (option == "workdir") return add(option, portable(result_.plan.workdir), "");
    if (!each.setting->has(policy::Setting::path)) return add(option, each.value, "");
    const std::string path =
        plan::absolute_path(each.value, place_.current_directory, place_.caller.home.path);
    if (option != "ro" && option != "rw") return add(option, portable(normalize(path)), "");
    const auto use = used_.used_mounts.find(resolve_path(path).path);
    if (use != used_.used_mounts.end())
      add(use->second ? "rw" : "ro", portable(normalize(path)), "was used");
  }

  [[nodiscard]] bool is_inherited(const policy::Rule& rule) const {
    return std::ranges::any_of(policy_.assignments, [&](const policy::Assignment& each) {
      return each.is_inherited && each.option() == "allow" &&
             (each.value == rule.text || each.value == rule.preset);
    });
  }

  void add_connection(const supervisor::Footprint::Connection& connection) {
    const std::optional<policy::Host> host = policy::parse_host(connection.host);
    if (!host || host->name == "localhost") return;
    const policy::Destination to{*host, connection.port};
    const std::optional<policy::RequestPath> path =
        connection.method.empty() ? std::nullopt : policy::parse_request_path(connection.path);
    const policy::Rule* rule = result_.plan.network.access.deciding_rule(
        to, path ? std::optional(policy::Request{connection.method, *path}) : std::nullopt);
    if (rule == nullptr) return add("allow", to.text(), "was used");
    if (rule->is_from_endpoint()) return;
    if (is_inherited(*rule) || (rule->is_about_requests() && !path)) return;
    // A tool's preset also brings that tool's settings.
    if (rule->may_be_private) return add("allow", rule->preset, "was used");
    add("allow", rule->is_about_requests() ? rule->text : to.text(), "was used");
  }

  void add_incident(const protocol::Incident& incident) {
    const policy::Denial& why = incident.why;
    if (!incident.is_denial || why.option.empty()) return;
    const bool is_connection =
        why.option == "--allow" && incident.method.empty() && incident.port != 0;
    // A rule that reaches a private address, or sends a secret unencrypted, needs the user's
    // decision, so it is proposed as a comment.
    const policy::Host host = policy::parse_host(incident.host).value_or(policy::Host());
    const bool is_plain =
        why.option == "--allow" &&
        (host.is_name() || policy::kind_of(host.address) == policy::AddressKind::internet);
    add(why.option.substr(2), is_connection ? incident.subject() : why.value,
        is_plain ? kWasDenied : fmt::format("{}: {}", kWasDenied, why.reason), is_plain);
  }

  [[nodiscard]] std::optional<std::string> caution(const std::string& path, bool writes) const {
    const plan::PathAccess rule = plan::access_to(path, result_.plan);
    if (rule.access == "hidden") return "it is hidden";
    if (std::optional<std::string> reason = plan::exposure(path, place_)) return reason;
    if (writes && rule.shows_host && rule.reason.option != "ro")
      return fmt::format("it is read-only ({})", rule.reason.text);
    const bool is_in_home = is_within(path, place_.caller.home.path);
    if ((is_in_home ? portable(path) : path).find("/.") != std::string::npos)
      return "such a path may hold credentials or hooks";
    if (writes && base_name(path).ends_with("bin")) return "the host runs programs from there";
    const auto is_in_any = [&](std::initializer_list<const char*> directories) {
      return std::ranges::any_of(directories,
                                 [&](const char* directory) { return is_within(path, directory); });
    };
    if (is_in_home || is_within(parent_of(path), "/var/tmp")) return std::nullopt;
    const bool is_near_top = parent_of(parent_of(path)).size() <= 1;
    if (is_in_any({"/dev", "/sys", "/run", "/boot", "/root"}) ||
        (is_in_any({"/var", "/srv", "/tmp"}) && is_near_top &&
         !is_within(parent_of(path), "/tmp")) ||
        (writes && is_in_any({"/var", "/srv"}))) {
      return "it belongs to the host's system";
    }
    return std::nullopt;
  }

  void add_denied_paths() {
    supervisor::Footprint::Paths wanted;
    for (const auto& [path, writes] : used_.denied_paths)
      wanted[try_stat(kCurrentDirectory, path) ? path : std::string(parent_of(path))] |= writes;
    std::set<std::string, PathOrder> readable;
    std::set<std::string, PathOrder> writable;
    for (const auto& [path, writes] : wanted) {
      if (is_within_any(path, writable) || (!writes && is_within_any(path, readable))) continue;
      const mode_t mode = try_stat(kCurrentDirectory, path).value_or(Stat{}).st_mode;
      const char* option = writes ? "rw" : "ro";
      if (S_ISSOCK(mode)) option = "socket";
      if (S_ISCHR(mode) || S_ISBLK(mode)) option = "device";
      const std::optional<std::string> reason = caution(path, writes);
      add(option, portable(path),
          reason ? fmt::format("{}, but {}", kWasDenied, *reason) : kWasDenied, !reason);
      if (!reason) (writes ? writable : readable).insert(path);
    }
    // If a path had both --ro and --rw, --ro would win.
    std::erase_if(lines_, [&](const policy::PolicyLine& line) {
      return line.assignment.option() == "ro" &&
             std::ranges::any_of(writable, [&](const std::string& path) {
               return portable(path) == line.assignment.value;
             });
    });
  }

  const policy::Policy& policy_;
  const plan::Place& place_;
  const runtime::RunResult& result_;
  const supervisor::Footprint& used_;
  const plan::Ceiling ceiling_{policy_.ceiling, place_};
  std::vector<policy::PolicyLine> lines_;
};

}  // namespace

std::vector<policy::PolicyLine> propose_policy(const policy::Policy& policy,
                                               const plan::Place& place,
                                               const runtime::RunResult& result) {
  return Proposal(policy, place, result).make();
}

}  // namespace cordon::ops
