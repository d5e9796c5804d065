#include "plan/host/network_facts.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/root_sources.h"
#include "policy/presets.h"
#include "sys/process.h"
#include "sys/socket.h"

namespace cordon::plan {
namespace {

// Java's stores on Debian and Arch, Fedora, and openSUSE.
constexpr std::array kJavaRoots = {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts",
                                   "/var/lib/ca-certificates/java-cacerts"};

// openSUSE keeps its CA stores in /var/lib, behind links in /etc and in Java's directory.
std::vector<ResolvedPath> find_linked_trust() {
  std::vector<ResolvedPath> stores;
  const auto add = [&](const char* path, mode_t type) {
    if ((try_stat(kCurrentDirectory, path).value_or(Stat{}).st_mode & S_IFMT) != type) return;
    if (ResolvedPath store = resolve_path(path); store.exists()) stores.push_back(std::move(store));
  };
  add("/etc/ssl/certs", S_IFLNK);
  for (const char* path : kSystemRoots) add(path, S_IFLNK);
  add(kJavaRoots.back(), S_IFREG);
  return stores;
}

std::string in_either_case(const std::string& name) {
  const std::string value = environment_value(lower_case(name).c_str());
  return value.empty() ? environment_value(name.c_str()) : value;
}

// The message leaves the value out, as it may hold a password.
std::string proxy_variable(const std::string& name) {
  std::string value = in_either_case(name);
  if (!value.empty() && !policy::parse_proxy(value))
    fail(
        "{} is not of the form http://[USER:PASSWORD@]HOST[:PORT], the one kind of proxy that "
        "Cordon can use",
        name);
  return value;
}

ResolvedPath first_existing(std::span<const char* const> paths) {
  for (const char* path : paths) {
    if (ResolvedPath found = resolve_path(path); found.exists()) return found;
  }
  return {.error = ENOENT};
}

void add_mirrors(const std::string& preset, const policy::NetworkPolicy& policy, const Place& place,
                 NetworkFacts& facts) {
  const Mirrors& mirrors = facts.mirrors[preset] = find_mirrors(preset, policy, place);
  if (mirrors.hosts.empty() &&
      std::ranges::find(policy::kPresets, preset, &policy::Preset::name)->rules.empty()) {
    fail("{} found no host in your configuration of {}; set one there, or name it with --allow",
         preset, preset.substr(1));
  }
}

}  // namespace

NetworkFacts gather_network_facts(const policy::NetworkPolicy& policy, const Place& place) {
  NetworkFacts facts{.resolver_file = resolve_path("/etc/resolv.conf"),
                     .linked_trust = find_linked_trust()};
  facts.system_roots.error = facts.java_roots.error = ENOENT;
  const bool is_off = policy.effective_mode() == policy::NetworkMode::none;
  for (const std::string& tool : policy.deny.tools) add_mirrors(tool, policy, place, facts);
  if (is_off) return facts;
  for (const std::string& tool : policy.allow.tools) add_mirrors(tool, policy, place, facts);
  facts.upstream = {proxy_variable("HTTPS_PROXY"), proxy_variable("HTTP_PROXY"),
                    in_either_case("NO_PROXY")};
  facts.own_addresses = interface_addresses();
  facts.system_roots = first_existing(kSystemRoots);
  facts.java_roots = first_existing(kJavaRoots);
  return facts;
}

}  // namespace cordon::plan
