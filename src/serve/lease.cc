#include "serve/lease.h"

#include <algorithm>

#include "plan/host/caller.h"
#include "serve/exchange.h"
#include "base/path.h"

namespace cordon {
namespace {

// The SDKs' entries have no ports, methods or presets, and write IPv6 without brackets.
std::string pattern_for(const std::string& entry) {
  const bool is_v6 = entry.find(':') != std::string::npos && parse_range(entry);
  std::string text = is_v6 ? "[" + entry + "]" : entry;
  try {
    parse_host_pattern(text);
  } catch (const Error& error) {
    refuse(400, "{}", error.what());
  }
  return text;
}

}  // namespace

order::Narrow narrowing_for(const Lease::Egress& egress) {
  constexpr size_t kMostEntries = 1000;
  if (egress.allow.size() + egress.deny.size() > kMostEntries)
    refuse(400, "there may be {} network entries at most", kMostEntries);
  const auto is_all = [](const std::string& entry) { return entry == "0.0.0.0/0"; };
  order::Narrow narrowing{!egress.has_internet || std::ranges::any_of(egress.deny, is_all)};
  if (std::ranges::any_of(egress.allow, is_all))
    refuse(400, "allowOut cannot be all traffic; leave it out for all that the server allows");
  for (const std::string& entry : egress.allow) narrowing.only.push_back(pattern_for(entry));
  for (const std::string& entry : egress.deny) {
    const bool is_said = is_all(entry) || (narrowing.is_listed && entry == "::/0");
    if (!is_said) narrowing.deny.push_back(pattern_for(entry));
  }
  return narrowing;
}

std::vector<Lease::Pair> variables_in(const Json& body, std::string_view key) {
  std::vector<Lease::Pair> all;
  for (auto& [name, value] : body.pairs(key)) {
    if (name.empty() || name.find('=') != std::string::npos ||
        (name + value).find('\0') != std::string::npos)
      refuse(400, "'{}' cannot be a variable's name, or its value holds a NUL", name.c_str());
    all.push_back({std::move(name), std::move(value)});
  }
  return all;
}

std::vector<std::string> environment_of(const Lease& lease, const std::vector<Lease::Pair>& more) {
  std::vector<std::string> all;
  for (const auto* list : {&lease.variables, &more}) {
    for (const auto& [name, value] : *list) all.push_back(fmt::format("{}={}", name, value));
  }
  return all;
}

const std::string& usual_folder(const Lease& lease) {
  return lease.started.has_fixed_workdir ? lease.started.workdir : lease.started.home;
}

std::string absolute_in(const Lease& lease, const std::string& path) {
  if (path.find('\0') != std::string::npos) refuse(400, "the path holds a NUL");
  return normalize(
      absolute_path(path.empty() ? "." : path, usual_folder(lease), lease.started.home));
}

void check_user(const Lease& lease, const std::string& name) {
  if (name.empty() || name == "user" || name == lease.started.user) return;
  refuse(400, "this sandbox has one user, and that is not {}; the server's --user chooses it",
         name);
}

}  // namespace cordon
