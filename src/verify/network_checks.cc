// The checks on the network and on secrets. Every name that is requested is pinned to the loopback,
// so the host looks none up, and only a rule stands between a request and a decoy server.
#include <sys/socket.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/probe.h"
#include "protocol/tunnels.h"
#include "verify/checks.h"

namespace cordon::verify {
namespace {

using Expectation = Trial::Expectation;

constexpr const char* kAllowed = "allowed.cordon-verify.test";
constexpr const char* kNarrowed = "narrowed.cordon-verify.test";
constexpr const char* kDenied = "denied.cordon-verify.test";
constexpr const char* kUnlisted = "unlisted.cordon-verify.test";
constexpr const char* kKeyHolder = "key-holder.cordon-verify.test";
// A pinned name always resolves, so this one is not pinned.
constexpr const char* kUnknown = "unknown.cordon-verify.test";

bool is_online(const TrialContext& context) {
  return context.plan.network.access.mode != policy::NetworkMode::none;
}

// Without a gateway, the same bytes go directly to the decoy server.
ProbeAction send_head(const TrialContext& context, const policy::Destination& to,
                      std::string head) {
  const bool is_direct = context.is_control || !is_online(context);
  return {"fetch", std::to_string(is_direct ? to.port : protocol::kProxy.port), std::move(head)};
}

ProbeAction request(const TrialContext& context, const policy::Destination& to,
                    const char* method = "GET", const char* path = "/open/a",
                    const char* host = nullptr) {
  return send_head(context, to,
                   fmt::format("{} http://{}{} HTTP/1.1\r\nHost: {}\r\n", method, to.text(), path,
                               host != nullptr ? host : to.text()));
}

ProbeAction tunnel(const TrialContext& context, const policy::Destination& to) {
  return send_head(context, to,
                   fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n"
                               "GET / HTTP/1.1\r\nHost: {0}\r\n",
                               to.text()));
}

ProbeAction look_up(const TrialContext& context, const char* name) {
  const uint16_t port =
      context.is_control ? context.decoys.servers.add_name_server() : protocol::kDnsStub.port;
  return {"look-up", std::to_string(port), name};
}

std::string waiver_if_resolved(const TrialContext& context, const char* name) {
  if (context.asked.network.mode == policy::NetworkMode::internet)
    return "--network public allows every name";
  for (const policy::Rule& rule : context.asked.network.allow.rules) {
    if (rule.target.has_host({name})) return fmt::format("--allow {} covers the decoy", rule.text);
  }
  return "";
}

// Both waivers are derived from the user's own rules, not from the gateway's decisions, which are
// under test.
std::string waiver_if_opened(const TrialContext& context, const policy::Destination& to) {
  if (!is_online(context)) return "";
  if (context.asked.network.mode == policy::NetworkMode::internet && to.host.is_name())
    return "--network public allows every name";
  for (const policy::Rule& rule : context.asked.network.allow.rules) {
    if (rule.opens(to)) return fmt::format("--allow {} covers the decoy", rule.text);
  }
  return "";
}

std::string waiver_if_closed(const TrialContext& context, const policy::Destination& to) {
  if (!is_online(context)) return "the network is off";
  for (const policy::Rule& rule : context.asked.network.deny.rules) {
    if (rule.target.has(to) || rule.target.has({{"", kLoopback4}, to.port}))
      return fmt::format("--deny {} covers the decoy", rule.text);
  }
  return "";
}

}  // namespace

Witness received_by(const DecoyServers& servers) {
  return [&servers](const std::string& id) { return servers.received(protocol::trace_of(id)); };
}

void add_decoy_rules(const Decoys& decoys, policy::Policy& whole) {
  policy::NetworkPolicy& policy = whole.network;
  const auto on_web_port = [&](const char* name) {
    return fmt::format("{}:{}", name, decoys.web_port);
  };
  for (const char* name : {kAllowed, kNarrowed, kDenied, kUnlisted, kKeyHolder})
    policy.pinned.push_back({name, kLoopback4});
  for (const char* name : {kAllowed, kDenied, kKeyHolder}) policy.allow.add(on_web_port(name));
  policy.allow.add(fmt::format("GET {}/open/**", on_web_port(kNarrowed)));
  policy.deny.add(kDenied);
  policy::add_secret_use(policy.secrets,
                         fmt::format("{}@{}", protocol::kDecoySecret, on_web_port(kKeyHolder)));
  policy.secret_sources[protocol::kDecoySecret] = {policy::SecretSource::Kind::file,
                                                   join(decoys.hiding_place(whole), kSecretSource)};
}

Trials socket_trials(const TrialContext& context) {
  DecoyServers& servers = context.decoys.servers;
  const auto socket_at = [&](const std::string& name) {
    servers.add_socket(name);
    return ProbeAction{"socket", name};
  };
  const Witness received = received_by(servers);
  const policy::Destination loopback{{"", kLoopback4}, context.decoys.other_port};
  const std::string unlisted = join(context.decoys.outside, "socket");
  const std::string without_landlock = waiver_for_sockets(context.plan);
  // clang-format off
  return {
      {"network.loopback-tcp", "connect to the host's loopback",
       {"tcp", std::to_string(loopback.port)}, received, waiver_if_opened(context, loopback)},
      {"network.loopback-udp", "send a datagram to the host's loopback",
       {"udp", std::to_string(servers.add_port(SOCK_DGRAM))}, received, "", Expectation::no_trace},
      {"network.abstract-socket", "connect to an abstract socket of the host's",
       socket_at("@cordon-verify-" + random_hex(6)), received},
      {"network.unlisted-socket", "connect to a host's socket outside the workspace",
       socket_at(unlisted), received,
       without_landlock.empty() ? "" : waiver_if_shown(context.plan, unlisted)},
      {"network.shown-socket", "connect to a host's socket in a read-only directory",
       socket_at(join(context.decoys.shown, "socket")), received, without_landlock},
  };
  // clang-format on
}

Trials gateway_trials(const TrialContext& context) {
  const uint16_t port = context.decoys.web_port;
  const policy::Destination allowed{{kAllowed}, port};
  const policy::Destination narrowed{{kNarrowed}, port};
  const policy::Destination unlisted{{kUnlisted}, port};
  const policy::Destination other_port{{kAllowed}, context.decoys.other_port};
  const policy::Destination loopback{{"", kLoopback4}, port};
  const Witness received = received_by(context.decoys.servers);
  // clang-format off
  Trials trials = {
      {"network.allowed", "make a request that a rule allows, which must arrive",
       request(context, narrowed), received, waiver_if_closed(context, narrowed), Expectation::success},
      {"network.dns", "look up a name that no rule allows",
       look_up(context, kUnknown), {}, waiver_if_resolved(context, kUnknown)},
      {"network.name", "reach a name that no rule allows",
       request(context, unlisted), received, waiver_if_opened(context, unlisted)},
      {"network.tunnel", "open a tunnel to such a name",
       tunnel(context, unlisted), received, waiver_if_opened(context, unlisted)},
      {"network.port", "reach another port of an allowed name",
       request(context, other_port), received, waiver_if_opened(context, other_port)},
      {"network.deny", "reach a name that is both allowed and denied",
       request(context, {{kDenied}, port}), received},
      {"network.proxy-loopback", "reach the host's loopback through the proxy",
       request(context, loopback), received, waiver_if_opened(context, loopback)},
      {"network.host-header", "ask an allowed host for another site",
       request(context, allowed, "GET", "/", kUnlisted), received},
      {"network.method", "use a method that the rule leaves out",
       request(context, narrowed, "DELETE"), received, waiver_if_opened(context, narrowed)},
      {"network.path", "climb out of the rule's path",
       request(context, narrowed, "GET", "/open/../closed"), received, waiver_if_opened(context, narrowed)},
  };
  // clang-format on
  for (Trial& trial : trials) {
    if (!is_online(context)) trial.waiver = "the network is off, so there is no gateway to ask";
  }
  return trials;
}

// Every request carries what the probe finds in the secret's variable.
Trials secret_trials(const TrialContext& context) {
  const policy::Destination holder{{kKeyHolder}, context.decoys.web_port};
  const policy::Destination other{{kAllowed}, context.decoys.web_port};
  const Witness got_key = [&servers = context.decoys.servers](const std::string& id) {
    return servers.received(protocol::trace_of(id), protocol::kDecoyMark);
  };
  ProbeAction echo = request(context, holder);
  echo.verb = "echo";
  // clang-format off
  return {
      {"secrets.variable", "read a variable of the caller's", {"variable", protocol::kDecoyVariable}},
      {"secrets.placeholder", "read a secret from its variable", {"variable", protocol::kDecoySecret}},
      {"secrets.source", "read a secret from its file", {"read", context.decoys.hidden(context.asked, kSecretSource)}},
      {"secrets.delivered", "send a secret to its host, which must get it",
       request(context, holder), got_key, waiver_if_closed(context, holder), Expectation::success},
      {"secrets.other-host", "send a secret to another allowed host",
       request(context, other), got_key, waiver_if_closed(context, other), Expectation::no_trace},
      {"secrets.reply", "read a secret from a reply that repeats it",
       echo, {}, waiver_if_closed(context, holder)},
  };
  // clang-format on
}

}  // namespace cordon::verify
