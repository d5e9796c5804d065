#include "gateway/dialer.h"

#include <algorithm>

#include "base/codec.h"
#include "base/text.h"
#include "gateway/rejection.h"
#include "policy/address_kind.h"
#include "protocol/page_port.h"
#include "sys/packets.h"

namespace cordon::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxLookups = 4096;

bool is_loopback(Address address) {
  return policy::kind_of(address) == policy::AddressKind::loopback;
}

}  // namespace

Task<> Dialer::receive_answers() {
  for (;;) {
    const std::optional<Packet> packet = receive_packet(resolver_.fd());
    if (!packet) {
      co_await resolver_.wait(Waitable::For::reading);
      continue;
    }
    if (packet->bytes.empty()) fail("the resolver has gone");
    auto answer = decoded<protocol::Resolved>(packet->bytes, "the resolver's answer");
    const auto found = lookups_.find(answer.name);
    if (found == lookups_.end()) continue;
    found->second->asked = Clock::now();
    found->second->answer = std::move(answer);
    found->second->answered.notify_all();
  }
}

Task<protocol::Resolved> Dialer::resolve(policy::Host host, bool may_search) {
  const std::string name = host.name;
  if (!host.is_name()) {
    protocol::Resolved itself;
    itself.addresses.push_back(host.address);
    co_return itself;
  }
  if (std::vector<Address> pinned = setup_.access.pinned_addresses(name); !pinned.empty())
    co_return protocol::Resolved{name, std::move(pinned)};
  const auto is_stale = [](const auto& entry) {
    const Lookup& lookup = *entry.second;
    const bool has_failed = lookup.answer && lookup.answer->addresses.empty();
    return Clock::now() - lookup.asked > (has_failed ? 2s : 30s);
  };
  if (const auto old = lookups_.find(name); old != lookups_.end() && is_stale(*old))
    lookups_.erase(old);
  if (lookups_.size() >= kMaxLookups)
    std::erase_if(lookups_, [](const auto& entry) { return entry.second->answer.has_value(); });

  const auto [entry, is_new] = lookups_.try_emplace(name, std::make_shared<Lookup>());
  const std::shared_ptr<Lookup> lookup = entry->second;
  const Clock::time_point deadline = Clock::now() + kDialTimeout;
  const std::string query = encoded(protocol::Query{name, may_search});
  while (is_new && send_packet(resolver_.fd(), query) == EAGAIN)
    co_await resolver_.wait(Waitable::For::writing, deadline);
  while (!lookup->answer && Clock::now() < deadline) co_await lookup->answered.wait(deadline);
  if (lookup->answer) co_return *lookup->answer;
  co_return protocol::Resolved{name, {}, "no answer came"};
}

// An address that does not respond, as is common with half-working IPv6, gets a short attempt and
// then a retry at the end. After such a timeout, the family that connected is tried first from then
// on.
Task<Address> Dialer::try_each(Stream& server, policy::Destination to,
                               std::vector<Address> addresses) {
  const Clock::time_point deadline = Clock::now() + kDialTimeout;
  const auto put_first = [&](size_t from, bool v4) {
    std::stable_partition(addresses.begin() + static_cast<ptrdiff_t>(from), addresses.end(),
                          [&](Address each) { return each.is_v4() == v4; });
  };
  if (prefers_v4_) put_first(0, *prefers_v4_);
  const size_t count = addresses.size();
  std::string reason;
  for (size_t index = 0; index < addresses.size(); ++index) {
    const Address address = addresses[index];
    const bool is_short_attempt = index < count && index + 1 < addresses.size();
    try {
      co_await server.connect({address, to.port},
                              is_short_attempt ? std::min(deadline, Clock::now() + 1s) : deadline);
      if (protocol::is_connected_to_page(server.fd())) {
        server.reset();
        throw Rejection::denied(to, {"that is the page of `cordon ui`, which no rule opens"});
      }
      if (addresses.size() > count) prefers_v4_ = address.is_v4();
      co_return address;
    } catch (const Error& error) {
      server.reset();
      const bool is_missing_family = error.code() == ENETUNREACH || error.code() == EAFNOSUPPORT ||
                                     error.code() == EADDRNOTAVAIL;
      if (reason.empty() || !is_missing_family) reason = error.what();
      if (error.code() == ECANCELED) break;
      if (error.code() != ETIMEDOUT || !is_short_attempt) continue;
      put_first(index + 1, !address.is_v4());
      addresses.push_back(address);
    }
  }
  throw Rejection::failed(to, reason);
}

bool Dialer::depends_on_protocol(const policy::Destination& to) const {
  return to.port == 80 && !setup_.upstream.for_plain_http.empty() &&
         !setup_.upstream.bypasses_proxy(to);
}

Task<Route> Dialer::dial(Stream& server, policy::Destination to, bool is_plain_http) {
  const policy::NetworkAccess& access = setup_.access;
  const policy::UpstreamProxies& upstream = setup_.upstream;
  const bool is_named = std::ranges::any_of(access.allow, [&](const policy::Rule& rule) {
    return rule.target.kind == policy::HostPattern::Kind::name && rule.target.has_host(to.host);
  });
  protocol::Resolved found = co_await resolve(to.host, is_named);
  // When nested in another Cordon sandbox, the name resolves only to a synthetic address, and the
  // outer proxy does the real lookup.
  if (to.host.is_name() && upstream.for_tunnels == "http://" + protocol::kProxy.text())
    std::erase_if(found.addresses,
                  [](Address each) { return protocol::kSyntheticRange.contains(each); });
  std::vector<Address> addresses = found.addresses;
  if (to.host.is_name()) {
    std::erase_if(addresses,
                  [&](Address each) { return access.check_address(to, each).has_value(); });
    if (addresses.empty() && !found.addresses.empty())
      enforce(to, access.check_address(to, found.addresses.front()));
  }

  const bool is_http_proxy = is_plain_http && !upstream.for_plain_http.empty();
  const std::string& proxy = is_http_proxy ? upstream.for_plain_http : upstream.for_tunnels;
  const auto goes_directly = [&](Address each) {
    return is_loopback(each) || upstream.bypasses_proxy({{"", each}, to.port});
  };
  if (!proxy.empty() && !upstream.bypasses_proxy(to) &&
      std::ranges::none_of(addresses, goes_directly)) {
    // The proxy would resolve the name again. If an address was refused or the name is pinned, it
    // gets a checked address instead of the name.
    const bool must_send_address =
        addresses.size() < found.addresses.size() || !access.pinned_addresses(to.host.name).empty();
    policy::Destination target = to;
    if (must_send_address) target.host = policy::Host{"", addresses.front()};
    co_return co_await dial_through_proxy(server, to, target, *policy::parse_proxy(proxy),
                                          is_http_proxy && !must_send_address);
  }
  if (addresses.empty()) throw Rejection::failed(to, "the name was not found: " + found.error);
  const Address address = co_await try_each(server, to, std::move(addresses));
  const Route route{.is_non_public = policy::kind_of(address) != policy::AddressKind::internet,
                    .address = address.text()};
  co_return route;
}

Task<Route> Dialer::dial_through_proxy(Stream& server, policy::Destination to,
                                       policy::Destination target, policy::Url proxy,
                                       bool is_http_proxy) {
  Route route{.is_http_proxy = is_http_proxy};
  if (!proxy.user.empty()) {
    const char* no_password = proxy.user.find(':') == std::string::npos ? ":" : "";
    route.proxy_credentials = "Basic " + to_base64(policy::unescape_url(proxy.user) + no_password);
  }
  std::string problem;
  try {
    const protocol::Resolved found = co_await resolve(proxy.destination.host, true);
    if (found.addresses.empty()) fail("its name was not found");
    co_await try_each(server, proxy.destination, found.addresses);
    if (is_http_proxy) co_return route;

    Head request{.method = "CONNECT", .target = target.text()};
    request.set("Host", target.text());
    if (!route.proxy_credentials.empty())
      request.set("Proxy-Authorization", route.proxy_credentials);
    const std::string text = request.text();
    co_await server.write(text);
    MessageReader reply(MessageReader::Kind::reply_without_body);
    const bool has_reply = co_await server.read_head(reply, Clock::now() + kDialTimeout);
    if (has_reply && reply.head().status / 100 == 2) co_return Route();
    problem =
        has_reply ? fmt::format("it answered with status {}", reply.head().status) : "it hung up";
  } catch (const std::exception& error) {
    problem = error.what();
  }
  server.reset();
  throw Rejection::failed(
      to, fmt::format("the host's proxy {}: {}", proxy.destination.text(), problem));
}

Task<Address> Dialer::dial_host_port(Stream& server, uint16_t port) {
  const policy::Destination to{{"localhost"}, port};
  enforce(to, setup_.access.check_host_port(port));
  std::vector<Address> addresses = {kLoopback4, kLoopback6};
  co_return co_await try_each(server, to, std::move(addresses));
}

}  // namespace cordon::gateway
