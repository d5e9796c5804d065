#include "serve/instance_record.h"

#include <algorithm>

#include "base/hash.h"
#include "base/path.h"
#include "plan/host/caller.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

constexpr size_t kFirstTokenSize = 64;

// The SDKs' entries have no ports, methods or presets, and write IPv6 without brackets.
std::string pattern_for(const std::string& entry) {
  const bool is_v6 = entry.find(':') != std::string::npos && parse_range(entry);
  std::string text = is_v6 ? "[" + entry + "]" : entry;
  try {
    policy::parse_host_pattern(text);
  } catch (const Error& error) {
    refuse(400, "{}", error.what());
  }
  return text;
}

}  // namespace

std::string id_for_token(const std::string& token, bool is_snapshot) {
  return (is_snapshot ? "s" : "i") +
         sha256_hex("id:" + token.substr(0, kFirstTokenSize)).substr(0, 20);
}

std::string renewed_token(const std::string& token) {
  return token.substr(0, kFirstTokenSize) + random_hex(32);
}

TextPairs metadata_of(const InstanceRecord& record) {
  TextPairs pairs;
  for (const auto& [name, value] : record.metadata) pairs.emplace_back(name, value);
  return pairs;
}

control_request::Narrow narrowing_for(const InstanceRecord::Egress& egress) {
  constexpr size_t kMaxEntries = 1000;
  if (egress.allow.size() + egress.deny.size() > kMaxEntries)
    refuse(400, "there may be {} network entries at most", kMaxEntries);
  const auto is_all = [](const std::string& entry) { return entry == "0.0.0.0/0"; };
  control_request::Narrow narrowing{!egress.has_internet ||
                                    std::ranges::any_of(egress.deny, is_all)};
  if (std::ranges::any_of(egress.allow, is_all))
    refuse(400, "allowOut cannot be all traffic; leave it out for all that the server allows");
  for (const std::string& entry : egress.allow) narrowing.only.push_back(pattern_for(entry));
  for (const std::string& entry : egress.deny) {
    const bool is_implied = is_all(entry) || (narrowing.is_listed && entry == "::/0");
    if (!is_implied) narrowing.deny.push_back(pattern_for(entry));
  }
  return narrowing;
}

std::vector<InstanceRecord::Pair> variables_in(const Json& body, std::string_view key) {
  std::vector<InstanceRecord::Pair> all;
  for (auto& [name, value] : body.pairs(key)) {
    if (name.empty() || name.find('=') != std::string::npos ||
        (name + value).find('\0') != std::string::npos)
      refuse(400, "'{}' cannot be a variable's name, or its value holds a NUL", name.c_str());
    all.push_back({std::move(name), std::move(value)});
  }
  return all;
}

std::vector<std::string> environment_of(const InstanceRecord& record,
                                        const std::vector<InstanceRecord::Pair>& more) {
  std::vector<std::string> all;
  for (const auto* list : {&record.variables, &more}) {
    for (const auto& [name, value] : *list) all.push_back(fmt::format("{}={}", name, value));
  }
  return all;
}

const std::string& default_directory(const InstanceRecord& record) {
  if (!record.built.workdir.empty()) return record.built.workdir;
  return record.started.has_fixed_workdir ? record.started.workdir : record.started.home;
}

std::string absolute_in(const InstanceRecord& record, const std::string& path) {
  if (path.find('\0') != std::string::npos) refuse(400, "the path holds a NUL");
  return normalize(plan::absolute_path(path.empty() ? "." : path, default_directory(record),
                                       record.started.home));
}

}  // namespace cordon::serve
