#include "plan/host/network_facts.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "policy/presets.h"
#include "sys/process.h"
#include "sys/socket.h"

namespace cordon::plan {
namespace {

// The CA bundles of Debian and Arch, Fedora, openSUSE, and Alpine.
constexpr std::array kSystemRoots = {"/etc/ssl/certs/ca-certificates.crt",
                                     "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                     "/etc/ssl/cert.pem"};

// openSUSE keeps its CA stores in /var/lib, behind links in /etc and in Java's directory.
std::vector<ResolvedPath> find_linked_trust() {
  std::vector<ResolvedPath> stores;
  const auto add = [&](const char* path, mode_t type) {
    if ((try_stat(kCurrentDirectory, path).value_or(Stat{}).st_mode & S_IFMT) != type) return;
    if (ResolvedPath store = resolve_path(path); store.exists()) stores.push_back(std::move(store));
  };
  add("/etc/ssl/certs", S_IFLNK);
  for (const char* path : kSystemRoots) add(path, S_IFLNK);
  add("/var/lib/ca-certificates/java-cacerts", S_IFREG);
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

void read_trust_roots(const policy::NetworkPolicy& policy, const Place& place,
                      NetworkFacts& facts) {
  const std::string own = environment_value("SSL_CERT_FILE");
  facts.has_own_roots = !own.empty();
  for (const char* path : kSystemRoots) {
    facts.system_roots = resolve_path(path);
    if (facts.system_roots.exists()) break;
  }
  if (!facts.has_own_roots && !policy.may_intercept_tls()) return;
  const std::string path = facts.has_own_roots
                               ? absolute_path(own, place.current_directory, place.caller.home.path)
                               : facts.system_roots.path;
  const std::optional<std::string> content = try_read_file(kCurrentDirectory, path);
  if (!content && facts.has_own_roots) fail_errno("read SSL_CERT_FILE, {}", own);
  facts.trust_roots = certificates_in(content.value_or(""));
  if (facts.trust_roots.empty() && facts.has_own_roots)
    fail("SSL_CERT_FILE, {}, holds no certificate in PEM form", own);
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

std::string certificates_in(std::string_view pem) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  std::string certificates;
  for (size_t at = 0; (at = pem.find(kBegin, at)) != std::string_view::npos;) {
    const size_t end = pem.find("-----", at + kBegin.size());
    if (end != std::string_view::npos && pem.substr(end).starts_with(kEnd))
      certificates.append(pem.substr(at, end + kEnd.size() - at)).append("\n");
    at = end;
  }
  return certificates;
}

NetworkFacts gather_network_facts(const policy::NetworkPolicy& policy, const Place& place) {
  NetworkFacts facts{.resolver_file = resolve_path("/etc/resolv.conf"),
                     .linked_trust = find_linked_trust()};
  facts.system_roots.error = ENOENT;
  const bool is_off = policy.effective_mode() == policy::NetworkMode::none;
  for (const std::string& tool : policy.deny.tools) add_mirrors(tool, policy, place, facts);
  if (is_off) return facts;
  for (const std::string& tool : policy.allow.tools) add_mirrors(tool, policy, place, facts);
  facts.upstream = {proxy_variable("HTTPS_PROXY"), proxy_variable("HTTP_PROXY"),
                    in_either_case("NO_PROXY")};
  facts.own_addresses = interface_addresses();
  read_trust_roots(policy, place, facts);
  return facts;
}

}  // namespace cordon::plan
