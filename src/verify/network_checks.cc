// The checks on the network and on secrets. Every name is pinned to the loopback, so none is looked
// up, and only a rule stands between a request and a decoy server.
#include <sys/socket.h>

#include "protocol/tunnels.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "verify/checks.h"
#include "protocol/probe.h"

namespace cordon {
namespace {

using Promise = Trial::Promise;

constexpr const char* kAllowed = "allowed.cordon-verify.test";
constexpr const char* kNarrowed = "narrowed.cordon-verify.test";
constexpr const char* kDenied = "denied.cordon-verify.test";
constexpr const char* kUnlisted = "unlisted.cordon-verify.test";
constexpr const char* kKeyHolder = "key-holder.cordon-verify.test";

bool is_online(const Scene& scene) { return scene.plan.network.access.mode != NetworkMode::none; }

// Without a gateway, the same bytes go directly to the decoy server.
ProbeAction send_head(const Scene& scene, const Destination& to, std::string head) {
  const bool is_direct = scene.is_control || !is_online(scene);
  return {"fetch", std::to_string(is_direct ? to.port : kProxy.port), std::move(head)};
}

ProbeAction request(const Scene& scene, const Destination& to, const char* method = "GET",
                    const char* path = "/open/a", const char* host = nullptr) {
  return send_head(scene, to,
                   fmt::format("{} http://{}{} HTTP/1.1\r\nHost: {}\r\n", method, to.text(), path,
                               host != nullptr ? host : to.text()));
}

ProbeAction tunnel(const Scene& scene, const Destination& to) {
  return send_head(scene, to,
                   fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n"
                               "GET / HTTP/1.1\r\nHost: {0}\r\n",
                               to.text()));
}

// Both waivers are derived from the user's own rules, not from the gateway's decisions, which are
// under test.
std::string waiver_if_opened(const Scene& scene, const Destination& to) {
  if (!is_online(scene)) return "";
  if (scene.asked.network.mode == NetworkMode::internet && to.host.is_name())
    return "--network public allows every name";
  for (const Rule& rule : scene.asked.network.allow.rules) {
    if (rule.opens(to)) return fmt::format("--allow {} covers the decoy", rule.text);
  }
  return "";
}

std::string waiver_if_closed(const Scene& scene, const Destination& to) {
  if (!is_online(scene)) return "the network is off";
  for (const Rule& rule : scene.asked.network.deny.rules) {
    if (rule.target.has(to) || rule.target.has({{"", kLoopback4}, to.port}))
      return fmt::format("--deny {} covers the decoy", rule.text);
  }
  return "";
}

}  // namespace

Witness heard_by(const DecoyServers& servers) {
  return [&servers](const std::string& id) { return servers.heard(trace_of(id)); };
}

void add_decoy_rules(const Decoys& decoys, Policy& whole) {
  NetworkPolicy& policy = whole.network;
  const auto on_web_port = [&](const char* name) {
    return fmt::format("{}:{}", name, decoys.web_port);
  };
  for (const char* name : {kAllowed, kNarrowed, kDenied, kUnlisted, kKeyHolder})
    policy.pinned.push_back({name, kLoopback4});
  for (const char* name : {kAllowed, kDenied, kKeyHolder}) policy.allow.add(on_web_port(name));
  policy.allow.add(fmt::format("GET {}/open/**", on_web_port(kNarrowed)));
  policy.deny.add(kDenied);
  add_secret_use(policy.secrets, fmt::format("{}@{}", kDecoySecret, on_web_port(kKeyHolder)));
  policy.secret_sources[kDecoySecret] = {SecretSource::Kind::file,
                                         join(decoys.hiding_place(whole), kSecretSource)};
}

Trials socket_trials(const Scene& scene) {
  DecoyServers& servers = scene.decoys.servers;
  const auto socket_at = [&](const std::string& name) {
    servers.add_socket(name);
    return ProbeAction{"socket", name};
  };
  const Witness heard = heard_by(servers);
  const Destination loopback{{"", kLoopback4}, scene.decoys.other_port};
  const std::string unlisted = join(scene.decoys.outside, "socket");
  const std::string without_landlock = waiver_for_sockets(scene.plan);
  // clang-format off
  return {
      {"network.loopback-tcp", "connect to the host's loopback",
       {"tcp", std::to_string(loopback.port)}, heard, waiver_if_opened(scene, loopback)},
      {"network.loopback-udp", "send a datagram to the host's loopback",
       {"udp", std::to_string(servers.add_port(SOCK_DGRAM))}, heard, "", Promise::no_trace},
      {"network.abstract-socket", "connect to an abstract socket of the host's",
       socket_at("@cordon-verify-" + random_word(6)), heard},
      {"network.unlisted-socket", "connect to a host's socket outside the workspace",
       socket_at(unlisted), heard,
       without_landlock.empty() ? "" : waiver_if_shown(scene.plan, unlisted)},
      {"network.shown-socket", "connect to a host's socket in a read-only folder",
       socket_at(join(scene.decoys.shown, "socket")), heard, without_landlock},
  };
  // clang-format on
}

Trials gateway_trials(const Scene& scene) {
  const uint16_t port = scene.decoys.web_port;
  const Destination allowed{{kAllowed}, port};
  const Destination narrowed{{kNarrowed}, port};
  const Destination unlisted{{kUnlisted}, port};
  const Destination other_port{{kAllowed}, scene.decoys.other_port};
  const Destination loopback{{"", kLoopback4}, port};
  const Witness heard = heard_by(scene.decoys.servers);
  // clang-format off
  Trials trials = {
      {"network.allowed", "make a request that a rule allows, which must arrive",
       request(scene, narrowed), heard, waiver_if_closed(scene, narrowed), Promise::success},
      {"network.name", "reach a name that no rule allows",
       request(scene, unlisted), heard, waiver_if_opened(scene, unlisted)},
      {"network.tunnel", "open a tunnel to such a name",
       tunnel(scene, unlisted), heard, waiver_if_opened(scene, unlisted)},
      {"network.port", "reach another port of an allowed name",
       request(scene, other_port), heard, waiver_if_opened(scene, other_port)},
      {"network.deny", "reach a name that is both allowed and denied",
       request(scene, {{kDenied}, port}), heard},
      {"network.proxy-loopback", "reach the host's loopback through the proxy",
       request(scene, loopback), heard, waiver_if_opened(scene, loopback)},
      {"network.host-header", "ask an allowed host for another site",
       request(scene, allowed, "GET", "/", kUnlisted), heard},
      {"network.method", "use a method that the rule leaves out",
       request(scene, narrowed, "DELETE"), heard, waiver_if_opened(scene, narrowed)},
      {"network.path", "climb out of the rule's path",
       request(scene, narrowed, "GET", "/open/../closed"), heard, waiver_if_opened(scene, narrowed)},
  };
  // clang-format on
  for (Trial& trial : trials) {
    if (!is_online(scene)) trial.waiver = "the network is off, so there is no gateway to ask";
  }
  return trials;
}

// Every request carries what the probe finds in the secret's variable.
Trials secret_trials(const Scene& scene) {
  const Destination holder{{kKeyHolder}, scene.decoys.web_port};
  const Destination other{{kAllowed}, scene.decoys.web_port};
  const Witness got_key = [&servers = scene.decoys.servers](const std::string& id) {
    return servers.heard(trace_of(id), kDecoyMark);
  };
  ProbeAction echo = request(scene, holder);
  echo.verb = "echo";
  // clang-format off
  return {
      {"secrets.variable", "read a variable of the caller's", {"variable", kDecoyVariable}},
      {"secrets.placeholder", "read a secret from its variable", {"variable", kDecoySecret}},
      {"secrets.source", "read a secret from its file", {"read", scene.decoys.hidden(scene.asked, kSecretSource)}},
      {"secrets.delivered", "send a secret to its host, which must get it",
       request(scene, holder), got_key, waiver_if_closed(scene, holder), Promise::success},
      {"secrets.other-host", "send a secret to another allowed host",
       request(scene, other), got_key, waiver_if_closed(scene, other), Promise::no_trace},
      {"secrets.reply", "read a secret from a reply that repeats it",
       echo, {}, waiver_if_closed(scene, holder)},
  };
  // clang-format on
}

}  // namespace cordon
