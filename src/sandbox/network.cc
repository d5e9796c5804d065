#include "sandbox/network.h"

#include <unistd.h>

#include "plan/facts.h"
#include "sys/codec.h"
#include "sys/packets.h"
#include "sys/socket.h"

namespace cordon {
namespace {

// What the C library's resolver heeds. The helpers get nothing else of the caller's environment.
std::vector<std::string> resolver_variables() {
  std::vector<std::string> variables;
  for (const char* name : {"RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES"}) {
    if (const std::string value = environment_value(name); !value.empty())
      variables.push_back(name + ("=" + value));
  }
  return variables;
}

}  // namespace

Authority fetch_authority() {
  const std::string program = find_helper("cordon-gateway");
  Pipe output = make_pipe();
  Process maker = start_helper({program, kMakeAuthorityArgument}, {}, {output.write.get()});
  output.write.close();
  const std::string answer = read_all(output.read);
  if (maker.wait() != 0)
    fail("{} failed to make the sandbox's CA; is OpenSSL 3 installed?", program);
  return decoded<Authority>(answer, "the sandbox's CA");
}

Network::Network(const Plan& plan, Authority authority, std::vector<std::string> secret_values,
                 const std::vector<std::string>& command)
    : setup_{.access = plan.network.access,
             .secret_values = std::move(secret_values),
             .upstream = plan.network.upstream,
             .authority = std::move(authority),
             .trust_roots = plan.network.trust_roots,
             .idle_milliseconds = static_cast<uint64_t>(plan.network.idle_timeout.count()),
             .user = plan.caller_is_root ? plan.outside.uid : 0,
             .group = plan.outside.gid},
      command_(command),
      trust_file_(plan.network.trust_file) {
  if (!plan.network.needs_gateway()) return;
  gateway_program_ = find_helper("cordon-gateway");
  resolver_program_ = find_helper("cordon-resolver");
  for (const Publication& publication : plan.network.published) publish(publication);
}

// Browsers try either loopback address for "localhost", and a host may lack one of them.
void Network::publish(const Publication& publication) {
  const std::vector<Address> addresses =
      publication.address ? std::vector{*publication.address} : std::vector{kLoopback4, kLoopback6};
  const size_t before = listeners_.size();
  for (const Address address : addresses) {
    const Endpoint endpoint{address, publication.host_port};
    if (Fd listener = try_listen(endpoint)) {
      listeners_.push_back(std::move(listener));
      setup_.published.push_back(publication.port);
      continue;
    }
    const bool is_missing = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL;
    if (!is_missing || (address == addresses.back() && listeners_.size() == before)) {
      fail("--publish: cannot listen at {}: {}; choose another with HOSTPORT:{}", endpoint.text(),
           describe_errno(errno), publication.port);
    }
  }
}

void Network::open(Channel& channel, bool holds_connects) {
  std::vector<Fd> passed;
  if (!gateway_program_.empty()) std::tie(tunnels_, passed.emplace_back()) = make_packet_pair();
  const message::OpenNetwork request{encoded(setup_.access), !passed.empty(), holds_connects};
  channel.send(request, std::move(passed));
}

void Network::watch(Poller& poller) {
  if (reports_) {
    poller.watch(reports_, POLLIN, [this] { receive_reports(); });
  } else if (tunnels_) {
    poller.watch(tunnels_, POLLIN, [this] {
      if (has_packet(tunnels_)) start_gateway();
      tunnels_.close();
    });
    for (const Fd& listener : listeners_)
      poller.watch(listener, POLLIN, [this] { start_gateway(); });
  }
}

// If it cannot start, the network stays closed, and the command goes on.
void Network::start_gateway() {
  if (!tunnels_) return;
  const Fd tunnels = std::move(tunnels_);
  const std::vector<Fd> listeners = std::exchange(listeners_, {});
  try {
    const auto [lookups, answers] = make_packet_pair();
    auto [reports, reporter] = make_packet_pair();
    // A client may ask the proxy for an https URL, and leave the TLS to it.
    if (setup_.trust_roots.empty())
      setup_.trust_roots = try_read_file(kCurrentFolder, trust_file_).value_or("");
    const Fd setup = make_memory_file(encoded(setup_));
    std::vector<int> fds = {setup.get(), tunnels.get(), reporter.get(), lookups.get()};
    for (const Fd& listener : listeners) fds.push_back(listener.get());
    gateway_ = start_helper({gateway_program_}, {}, fds);
    resolver_ = start_helper({resolver_program_}, resolver_variables(), {answers.get()});
    reports_ = std::move(reports);
  } catch (const Error&) {
    gateway_.end();
    incidents_.gateway_died = true;
  }
}

void Network::receive_reports() {
  for (size_t count = 0; count < Incidents::kMost; ++count) {
    const std::optional<Packet> packet = receive_packet(reports_);
    if (!packet) return;
    if (packet->bytes.empty()) {
      reports_.close();
      incidents_.gateway_died =
          !wait_readable(gateway_.pidfd(), std::chrono::seconds(1)) || gateway_.wait() != 0;
      return;
    }
    incidents_.add(decoded<Incident>(packet->bytes, "the gateway's report"));
  }
}

Incidents Network::close() {
  if (tunnels_ && has_packet(tunnels_)) start_gateway();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  while (reports_ && Clock::now() < deadline) {
    Poller poller;
    watch(poller);
    poller.wait(deadline);
  }
  gateway_.end();
  resolver_.end();
  listeners_.clear();
  return std::move(incidents_);
}

}  // namespace cordon
