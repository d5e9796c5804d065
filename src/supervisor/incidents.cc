#include "supervisor/incidents.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::supervisor {
namespace {

uint16_t port_given_with(const std::string& name, const std::vector<std::string>& command) {
  const std::string text = lower_case(join_strings(command, " "));
  const size_t at = text.find(name + ":");
  if (at == std::string::npos) return 0;
  const std::string_view rest = std::string_view(text).substr(at + name.size() + 1);
  return policy::parse_port(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(0);
}

}  // namespace

bool Incidents::add(const protocol::Incident& incident) {
  if (has_more) return false;
  const auto is_same = [&](const protocol::Incident& each) {
    return each.subject() == incident.subject() && each.why.reason == incident.why.reason;
  };
  if (std::ranges::any_of(list, is_same)) return false;
  has_more = list.size() == kMaxCount;
  if (!has_more) list.push_back(incident);
  return !has_more;
}

std::optional<protocol::Incident> explain_block(const message::Blocked& blocked,
                                                const policy::NetworkAccess& access,
                                                const std::vector<std::string>& command) {
  const std::optional<policy::Host> host = policy::parse_host(blocked.host);
  if (!host) return std::nullopt;
  const bool is_lookup = blocked.port == 0 && host->is_name();
  const uint16_t port = is_lookup ? port_given_with(host->name, command) : blocked.port;
  const policy::Verdict denial = is_lookup && port == 0 ? access.check_lookup(host->name)
                                                        : access.check_connection({*host, port});
  if (!denial) return std::nullopt;
  return protocol::Incident{.host = host->text(), .port = port, .why = *denial};
}

}  // namespace cordon::supervisor
