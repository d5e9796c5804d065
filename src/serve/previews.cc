#include "serve/previews.h"

#include "base/hash.h"
#include "base/text.h"
#include "policy/host.h"
#include "serve/proxy.h"

namespace cordon::serve {
namespace {

using Access = protocol::ServiceSettings::PreviewAccess;

// Visitors need no key, so they get only a share of what the server allows.
constexpr size_t kMaxPreviewsPerSandbox = 128;
constexpr size_t kMaxPreviews = 448;

// The ports that the SDKs use for commands and files, and for the interpreter.
bool is_sdk_port(uint16_t port) { return port == 49983 || port == 49999; }

std::string masked_host(std::string mask, uint16_t port) {
  constexpr std::string_view kPort = "${PORT}";
  for (size_t at = 0; (at = mask.find(kPort, at)) != std::string::npos;)
    mask.replace(at, kPort.size(), std::to_string(port));
  return mask;
}

}  // namespace

std::string traffic_token_of(const InstanceRecord& record) {
  return sha256_hex("traffic:" + record.token);
}

InstanceRecord::Ingress ingress_in(const Json& network) {
  InstanceRecord::Ingress ingress{network.flag("allowPublicTraffic", true),
                                  network.text("maskRequestHost", "")};
  if (!ingress.host_mask.empty() &&
      !policy::parse_destination(masked_host(ingress.host_mask, 1), 1))
    refuse(400, "maskRequestHost must be a host, as in localhost:${{PORT}}");
  return ingress;
}

bool has_public_previews(const protocol::ServiceSettings& settings, const InstanceRecord& record) {
  return record.ingress.is_public && settings.preview_access == Access::open;
}

// Every name beneath the domain that is not the API's own belongs to previews, even a malformed
// one.
std::optional<Previews::Address> Previews::address_in_host(Exchange& exchange) const {
  const auto asked = policy::parse_destination(exchange.header("host"), 80);
  const std::string domain =
      policy::parse_destination(settings_.preview_domain, 80).value().host.name;
  if (!asked || !policy::is_subdomain(asked->host.name, domain) ||
      std::ranges::count(settings_.hosts, asked->host.name) > 0)
    return std::nullopt;
  const std::string label = asked->host.name.substr(0, asked->host.name.size() - domain.size() - 1);
  const size_t dash = label.find('-');
  const std::optional<uint16_t> port = policy::parse_port(label.substr(0, dash));
  if (!port || dash == std::string::npos)
    refuse(403, "the Host header is neither this server's nor a preview's, which is PORT-ID.{}",
           domain);
  return Address{label.substr(dash + 1), *port};
}

bool Previews::route(Exchange& exchange, const Admit& admit) {
  gateway::Head& head = exchange.reader().head();
  std::optional<Address> address = address_in_host(exchange);
  if (address && is_sdk_port(address->port)) {
    head.set("Host", "localhost");
    if (exchange.path() != "/files" || exchange.parameter("signature").empty())
      head.set("E2b-Sandbox-Id", address->id);
    return false;
  }
  if (!address) {
    const std::string port = exchange.header("e2b-sandbox-port");
    if (port.empty() || exchange.header("e2b-sandbox-id").empty()) return false;
    address = {exchange.header("e2b-sandbox-id"), policy::parse_port(port).value_or(0)};
    if (is_sdk_port(address->port)) return false;
    // No page can send these headers to the API's origin, so no reply can run as that origin.
    check_host_and_origin(exchange, settings_.hosts);
    if (address->port == 0) refuse(400, "E2b-Sandbox-Port must be a port from 1 to 65535");
    head.remove("x-api-key");
  }
  answer(exchange, *address, admit);
  return true;
}

void Previews::answer(Exchange& exchange, const Address& address, const Admit& admit) {
  try {
    if (settings_.preview_access == Access::none)
      refuse(403, "this server has no previews; its --preview-access turns them on");
    const std::shared_ptr<Instance> instance = fleet_.find_without_key(address.id);
    if (!instance) refuse(502, "The sandbox was not found");
    const std::shared_ptr<const InstanceRecord> record = instance->record();
    check_access(exchange, *record);
    if (exchange.method() == "CONNECT") refuse(405, "a preview is no proxy");
    instance->preview_rate().spend(settings_.max_rate);
    const auto own = instance->preview_quota().take(kMaxPreviewsPerSandbox, "a sandbox's previews");
    const auto previews = requests_.take(kMaxPreviews, "all previews together");
    const auto shared = all_requests_.take(max_requests_, "all sandboxes together");
    admit(fleet_.token_holder(*record));
    relay(exchange, *instance, address.port);
  } catch (const Error& error) {
    if (exchange.status() != 0) throw Hangup();
    const int status = status_for(error);
    if (status == 429) exchange.add_header("Retry-After", "1");
    exchange.reply(status, Fields{{"code", status},
                                  {"message", error.what()},
                                  {"sandboxId", address.id},
                                  {"port", address.port}});
  }
}

void Previews::check_access(Exchange& exchange, const InstanceRecord& record) const {
  if (has_public_previews(settings_, record)) return;
  if (!matches_secret(exchange.header("e2b-traffic-access-token"), traffic_token_of(record)))
    refuse(403, "this preview needs the sandbox's traffic token in E2B-Traffic-Access-Token");
}

void Previews::relay(Exchange& exchange, Instance& instance, uint16_t port) {
  Fd server;
  {
    const std::unique_ptr<client::LiveSandbox> live = fleet_.reach(instance);
    try {
      server = live->connect(port);
    } catch (const Error& error) {
      if (error.code() == client::kSandboxGone) throw;
      refuse(403, "port {} has no preview: {}", port, error.what());
    }
  }
  const std::shared_ptr<const InstanceRecord> record = instance.record();
  proxy_request(exchange, head_for_sandbox(exchange, *record, port), server, [&] {
    if (instance.record()->state != InstanceRecord::State::running)
      refuse(502, "the sandbox {} has ended or is paused", record->id);
  });
}

// A proxy in front of this server may have set X-Forwarded-Proto already.
gateway::Head Previews::head_for_sandbox(Exchange& exchange, const InstanceRecord& record,
                                         uint16_t port) const {
  gateway::Head head = exchange.reader().head();
  for (const char* name : {"e2b-traffic-access-token", "e2b-sandbox-id", "e2b-sandbox-port"})
    head.remove(name);
  // An API key is told by its form, as a comparison would let an echoing server test guesses.
  for (const char* name : {"x-api-key", "authorization"}) {
    const std::string value = lower_case(head.value(name));
    if (value.starts_with("e2b_") || value.starts_with("bearer e2b_")) head.remove(name);
  }
  if (matches_secret(head.value("x-access-token"), record.token)) head.remove("x-access-token");
  head.set("X-Forwarded-Host", head.value("host"));
  if (head.count("x-forwarded-proto") == 0)
    head.set("X-Forwarded-Proto", settings_.certificate.empty() ? "http" : "https");
  if (!record.ingress.host_mask.empty())
    head.set("Host", masked_host(record.ingress.host_mask, port));
  return head;
}

}  // namespace cordon::serve
