#include "supervisor/network.h"

#include <unistd.h>

#include "base/codec.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "protocol/tunnels.h"
#include "state/home_entries.h"
#include "supervisor/redirect.h"
#include "supervisor/secrets.h"
#include "sys/debug_log.h"
#include "sys/packets.h"

namespace cordon::supervisor {
namespace {

// The variables that libc's resolver reads. The helpers get no other part of the caller's
// environment.
std::vector<std::string> resolver_variables() {
  std::vector<std::string> variables;
  for (const char* name : {"RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES"}) {
    if (const std::string value = environment_value(name); !value.empty())
      variables.push_back(name + ("=" + value));
  }
  return variables;
}

void send_rules(FdRef gateway, std::string_view rules) {
  constexpr size_t kPiece = kMaxPacketSize / 2;
  for (size_t at = 0; at < rules.size(); at += kPiece) {
    const std::string packet =
        encoded(protocol::GatewayAnswer{.piece = std::string(rules.substr(at, kPiece)),
                                        .piece_offset = at,
                                        .whole_size = rules.size()});
    int error = send_packet(gateway, packet);
    if (error == EAGAIN) {
      Poller poller;
      poller.watch(gateway, POLLOUT, [&] { error = send_packet(gateway, packet); });
      poller.wait(Clock::now() + std::chrono::seconds(1));
    }
    if (error != 0) fail("the gateway does not take the rule just now; try again");
  }
}

policy::Assignment on_any_host_port(uint16_t port) {
  return policy::assignment_of("publish", fmt::format("auto:{}", port));
}

}  // namespace

Network::Network(const policy::Policy& policy, const plan::Place& place, const plan::Plan& plan,
                 protocol::Authority authority, std::vector<std::string> secret_values,
                 const std::vector<std::string>& command)
    : policy_(policy.network),
      command_rules_(policy.commands),
      rules_(policy, place),
      setup_{.access = plan.network.access,
             .secret_values = std::move(secret_values),
             .upstream = plan.network.upstream,
             .authority = std::move(authority),
             .idle_milliseconds = static_cast<uint64_t>(plan.network.idle_timeout.count()),
             .ask_milliseconds = static_cast<uint64_t>(policy_.ask_timeout.count()),
             .secret_milliseconds = static_cast<uint64_t>(policy_.secret_max_age.count()),
             .secrets_fetched = static_cast<uint64_t>(Clock::now().time_since_epoch().count())},
      command_(command) {
  for (const std::string& value : setup_.secret_values) conceal_from_debug_log(value);
  if (plan.network.needs_gateway()) find_programs();
  for (const policy::Publication& publication : plan.network.published)
    hand_to_gateway(listen_for(publication));
}

void Network::find_programs() {
  resolver_program_ = plan::find_helper("cordon-resolver");
  gateway_program_ = plan::find_helper("cordon-gateway");
}

// Once the gateway has one of the sockets, the port is published, and cannot be taken back.
void Network::hand_to_gateway(PortListeners listeners) {
  const uint16_t port = listeners.published.port;
  const std::string packet =
      encoded(protocol::GatewayAnswer{.ticket = protocol::GatewayAnswer::kListener, .port = port});
  for (Fd& socket : listeners.sockets) {
    if (!reports_) {
      listeners_.push_back(std::move(socket));
      setup_.published.push_back(port);
    } else if (const int error = send_packet(reports_, packet, socket);
               error != 0 && &socket == &listeners.sockets.front()) {
      fail("the gateway does not take the port just now ({}); try again", describe_errno(error));
    }
  }
  published_.push_back(std::move(listeners.published));
}

policy::Publication Network::check_inbound(const policy::Assignment& port) const {
  const policy::Publication publication = rules_.check_publication(port, *plan_, setup_.access);
  if (incidents_.gateway_failure)
    fail("the gateway died ({}), so the network stays closed", *incidents_.gateway_failure);
  return publication;
}

Fd Network::connect_inside(uint16_t port) {
  policy::Assignment asked = policy::assignment_of("publish", std::to_string(port));
  if (!rules_.ceiling().admits(asked)) asked = on_any_host_port(port);
  const policy::Publication publication = check_inbound(asked);
  if (gateway_program_.empty()) {
    find_programs();
    send_rules_to_guest(true);
    guest_->flush();
  }
  start_gateway();
  auto [own_end, gateways_end] = make_socket_pair();
  const protocol::GatewayAnswer inbound{.ticket = protocol::GatewayAnswer::kInbound,
                                        .port = publication.port};
  if (const int error = reports_ ? send_packet(reports_, encoded(inbound), gateways_end) : EPIPE)
    fail("the gateway takes no connection just now ({}); try again", describe_errno(error));
  return std::move(own_end);
}

protocol::PublishedPort Network::publish(const std::string& port) {
  policy::Assignment asked = policy::assignment_of("publish", port);
  const policy::Publication publication = check_inbound(asked);
  const bool is_bare = port.find(':') == std::string::npos;
  for (const protocol::PublishedPort& each : published_) {
    const bool fits =
        is_bare || publication.is_automatic() || each.host_port == publication.host_port;
    if (fits && each.port == publication.port &&
        each.at == host_side_of(publication, each.host_port))
      return each;
  }
  PortListeners listeners;
  try {
    listeners = listen_for(publication);
  } catch (const Error&) {
    asked = on_any_host_port(publication.port);
    if (!is_bare || !rules_.ceiling().admits(asked)) throw;
    listeners = listen_for({.port = publication.port});
  }
  const bool opens_gateway = gateway_program_.empty();
  if (opens_gateway) find_programs();
  hand_to_gateway(std::move(listeners));
  rules_.adopt_publication(asked);
  log_->publication(published_.back());
  if (opens_gateway) send_rules_to_guest(true);
  guest_->flush();
  return published_.back();
}

std::vector<std::string> Network::port_notices() const {
  std::vector<std::string> notices;
  for (size_t index = 0; index < plan_->network.published.size(); ++index) {
    const protocol::PublishedPort& each = published_.at(index);
    if (plan_->network.published[index].host_port != each.host_port)
      notices.push_back(fmt::format("port {} is published at {}", each.port, each.url()));
  }
  return notices;
}

void Network::prepare_login(const plan::Plan& plan, FdRef sandbox,
                            const workspace::Notify& notify) {
  std::string key;
  for (size_t index = 0; index < setup_.secret_values.size(); ++index) {
    if (setup_.access.secrets.at(index).is_login())
      setup_.secret_values[index] = key = state::login_key(plan);
  }
  const auto seal = [&](const std::string& text) {
    return key.empty() ? text : seal_stored_tokens(key, text);
  };
  login_.emplace(plan, sandbox, seal, notify);
}

void Network::finish_login() {
  if (login_) login_->finish();
}

void Network::open(const plan::Plan& plan, protocol::Channel& channel, protocol::Streams* streams,
                   RunLog& log, Callbacks callbacks) {
  plan_ = &plan;
  setup_.user = plan.caller_is_root ? plan.outside.uid : 0;
  setup_.group = plan.outside.gid;
  streams_ = streams;
  guest_ = &channel;
  log_ = &log;
  callbacks_ = std::move(callbacks);
  approvals_.emplace(policy_, plan_->name, log,
                     [this](const protocol::GatewayAnswer& each) { answer(each); });
  for (const protocol::PublishedPort& each : published_) log.publication(each);
  send_rules_to_guest(!gateway_program_.empty());
}

void Network::send_rules_to_guest(bool opens_gateway) {
  std::vector<Fd> passed;
  if (opens_gateway) std::tie(tunnels_, passed.emplace_back()) = make_packet_pair();
  if (opens_gateway && streams_ != nullptr)
    bridge_.emplace(*guest_, *streams_, std::move(std::exchange(passed, {}).front()),
                    protocol::Bridge::Side::host);
  const auto tap_sockets = static_cast<uint8_t>(new_tap_.size());
  for (Fd& socket : std::exchange(new_tap_, {})) passed.push_back(std::move(socket));
  guest_->send(
      message::OpenNetwork{encoded(setup_.access), opens_gateway, plan_->filter.intercept_connects,
                           streams_ != nullptr, tap_sockets},
      std::move(passed));
}

void Network::watch(Poller& poller) {
  approvals_->watch(poller);
  refetcher_.watch(poller);
  if (login_) login_->watch(poller);
  if (bridge_) bridge_->watch(poller);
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

// If the gateway cannot start, the network stays closed and the command keeps running.
void Network::start_gateway() {
  if (!tunnels_) return;
  const Fd tunnels = std::move(tunnels_);
  const std::vector<Fd> listeners = std::exchange(listeners_, {});
  try {
    const auto [lookups, answers] = make_packet_pair();
    auto [reports, reporter] = make_packet_pair();
    // A client may ask the proxy for an https URL, and leave the TLS to it.
    const plan::NetworkPlan& planned = plan_->network;
    setup_.trust_roots = planned.trust_roots
                             ? std::string(planned.trust_roots->bytes)
                             : try_read_file(kCurrentDirectory, planned.trust_file).value_or("");
    const Fd setup = make_memory_file(encoded(setup_));
    std::vector<int> fds = {setup.get(), tunnels.get(), reporter.get(), lookups.get()};
    for (const Fd& listener : listeners) fds.push_back(listener.get());
    gateway_.emplace(Argv{gateway_program_}, fds);
    resolver_.emplace(Argv{resolver_program_}, std::vector{answers.get()}, resolver_variables());
    reports_ = std::move(reports);
    if (is_closing_) answer({protocol::GatewayAnswer::kFinish});
  } catch (const Error& error) {
    gateway_.reset();
    note_gateway_failure(error.what());
  }
}

// The gateway exits when its resolver does, and then the resolver's failure is the cause.
void Network::reap_gateway() {
  const std::optional<std::string> failure =
      gateway_ ? gateway_->finish(std::chrono::seconds(1)) : std::nullopt;
  if (!failure) return;
  const std::optional<std::string> cause = resolver_->finish(std::chrono::seconds(1));
  note_gateway_failure(cause && failure->find("resolver") != std::string::npos ? *cause : *failure);
}

void Network::note_gateway_failure(const std::string& reason) {
  debug("the gateway died: {}", reason);
  incidents_.gateway_failure = reason;
  // A detached sandbox prints no summary, so its log and its clients get the reason.
  if (plan_->is_detached)
    record({.about = {.is_denial = false, .why = {"the gateway died: " + reason}}});
}

void Network::receive_reports() {
  for (size_t count = 0; count < Incidents::kMaxCount; ++count) {
    const std::optional<Packet> packet = receive_packet(reports_);
    if (!packet) return;
    if (packet->bytes.empty()) {
      reports_.close();
      reap_gateway();
      return approvals_->refuse_all();
    }
    const auto event = decoded<protocol::GatewayEvent>(packet->bytes, "the gateway's report");
    switch (event.kind) {
      case protocol::GatewayEvent::Kind::question: handle_question(event); break;
      case protocol::GatewayEvent::Kind::sending: note_upload(event.about); break;
      case protocol::GatewayEvent::Kind::refetch: refetch(event); break;
      case protocol::GatewayEvent::Kind::cut: note_cut(event.about); break;
      case protocol::GatewayEvent::Kind::ping:
        answer({.ticket = protocol::GatewayAnswer::kPong, .ping = event.ticket});
        break;
      default: record(event);
    }
  }
}

void Network::refetch(const protocol::GatewayEvent& request) {
  refetcher_.start(*plan_, request.detail, [this, request](const std::string& fetched) {
    const std::string value = fetched.size() < kMaxPacketSize - 64 ? fetched : "";
    conceal_from_debug_log(value);
    for (size_t index = 0; index < setup_.secret_values.size() && !value.empty(); ++index) {
      if (setup_.access.secrets.at(index).name == request.detail)
        setup_.secret_values[index] = value;
    }
    if (value.empty()) {
      record({.about = {.is_denial = false,
                        .why = {fmt::format(
                            "the command of the secret {} has failed, so its old value stays",
                            request.detail)}}});
    }
    answer({.ticket = request.ticket, .piece = value});
  });
}

void Network::note_upload(const protocol::Incident& about) {
  constexpr unsigned kReportsBeforeNotice = 3;
  uploading_until_ = Clock::now() + std::chrono::seconds(3);
  if (++upload_reports_ == kReportsBeforeNotice) {
    callbacks_.on_long_upload(fmt::format(
        "still delivering what the command sent to {}; Ctrl-C cuts it short", about.subject()));
  }
}

void Network::note_cut(const protocol::Incident& incident) {
  record({.about = incident});
  if (incidents_.cut.size() < Incidents::kMaxCount) incidents_.cut.push_back(incident);
}

void Network::pause(bool is_paused) {
  answer({is_paused ? protocol::GatewayAnswer::kPause : protocol::GatewayAnswer::kResume});
  while (is_paused && reports_ && has_packet(reports_)) receive_reports();
  log_->commit();
}

void Network::record(const protocol::GatewayEvent& event) {
  log_->network(event);
  const bool is_unswapped = event.kind == protocol::GatewayEvent::Kind::unswapped;
  if (event.kind != protocol::GatewayEvent::Kind::refused && !is_unswapped) return;
  protocol::Incident incident = event.about;
  if (!rules_.ceiling().admits(incident.why)) incident.why = {incident.why.reason};
  incidents_.add(incident);
  callbacks_.on_incident(incident);
}

void Network::note(const message::Blocked& blocked) {
  if (std::optional<protocol::Incident> incident = explain_block(blocked, setup_.access, command_))
    record({.about = std::move(*incident)});
}

void Network::deliver(const message::Bridged& packet) {
  if (!bridge_) fail("the guest sent a packet for a gateway that it does not have");
  bridge_->deliver(packet);
}

// The rules may have changed since the gateway asked.
void Network::handle_question(const protocol::GatewayEvent& question) {
  const std::optional<policy::Host> host = policy::parse_host(question.about.host);
  if (!host || question.about.port == 0) fail("the gateway's question is malformed");
  const policy::Destination to{*host, question.about.port};
  const policy::Verdict denial = setup_.access.check_connection(to);
  if (!denial) return answer({question.ticket});
  if (setup_.access.is_final(denial) || is_closing_ || policy_.ask_timeout.count() == 0 ||
      approvals_->list().size() >= protocol::kMaxQuestions) {
    return answer({question.ticket, denial->reason});
  }
  if (!rules_.ceiling().admits(policy::assignment_of("allow", to.text())))
    return answer({question.ticket, fmt::format("{} forbids it", plan::kCeilingFile)});
  callbacks_.on_request(approvals_->add(to, denial->reason, question.ticket));
}

// A lost answer counts as a refusal once the gateway's own timeout expires.
void Network::answer(const protocol::GatewayAnswer& answer) {
  if (reports_) send_packet(reports_, encoded(answer));
}

void Network::enforce(protocol::GatewayRules rules, const control_request::Narrow& narrowing) {
  policy::NetworkAccess whole = rules.access;
  rules.access = narrowed(std::move(rules.access), narrowing);
  if (reports_) send_rules(reports_, encoded(rules));
  unnarrowed_ = std::move(whole);
  setup_.access = std::move(rules.access);
  setup_.upstream = std::move(rules.upstream);
}

void Network::narrow(const control_request::Narrow& narrowing) {
  const policy::NetworkAccess whole = unnarrowed_.value_or(setup_.access);
  check_within(whole, narrowing);
  enforce({whole, setup_.upstream}, narrowing);
  narrowing_ = narrowing;
  log_->narrowing(narrowing);
  send_rules_to_guest(false);
  guest_->flush();
  approvals_->review(setup_.access);
}

void Network::check_command(const std::string& line, protocol::CommandId asker,
                            const Approvals::Reply& reply) {
  constexpr size_t kMaxAskedLength = 4 << 10;  // the user must be able to read all of it
  check_free_of_secrets({line});
  if (const auto pattern = policy::match_command(command_rules_.deny, line)) {
    const std::string rule = policy::assignment_of("deny-command", *pattern).text();
    log_->refusal(line.substr(0, kMaxAskedLength), rule);
    return reply(rule + " forbids it");
  }
  const auto pattern = policy::match_command(command_rules_.ask, line);
  if (!pattern) return reply("");
  const std::string rule = policy::assignment_of("ask-command", *pattern).text();
  if (line.size() > kMaxAskedLength)
    return reply(rule + " requires approval, but the command is too long to show");
  if (approvals_->list().size() >= protocol::kMaxQuestions)
    return reply("too many requests wait already");
  callbacks_.on_request(approvals_->add_command(line, rule, asker, reply));
}

void Network::start_redirecting(std::vector<std::string>& remarks) {
  if (plan_->machine) return;  // it has had a tap since its boot
  // A guest that passes no descriptors runs on another kernel.
  if (streams_ == nullptr) {
    try {
      new_tap_ = tap_running_jail();
      return;
    } catch (const Error& error) {
      debug("connections are not redirected: {}", error.what());
    }
  }
  remarks.push_back(fmt::format(
      "the sandbox started with the network off, so literal addresses and wide port ranges need "
      "the proxy at {}; to avoid that, start it with a rule or --network allowlist",
      protocol::kProxy.text()));
}

std::vector<std::string> Network::add_rule(const policy::Assignment& rule) {
  LiveRules::Change change = rules_.with(rule, *plan_);
  const bool opens_gateway = gateway_program_.empty();
  if (incidents_.gateway_failure)
    fail("the gateway died ({}), so the network stays closed", *incidents_.gateway_failure);
  if (opens_gateway) find_programs();
  if (!change.settings.empty()) state::add_home_settings(*plan_, change.settings);
  const bool was_off = setup_.access.mode == policy::NetworkMode::none;
  enforce(std::move(change.rules), narrowing_);
  if (was_off && setup_.access.mode != policy::NetworkMode::none &&
      !plan_->filter.intercept_connects)
    start_redirecting(change.remarks);
  rules_.adopt(rule, std::move(change.policy));
  log_->rule(rule);
  send_rules_to_guest(opens_gateway);
  guest_->flush();
  return std::move(change.remarks);
}

std::vector<std::string> Network::allow(const std::string& rule) {
  std::vector<std::string> remarks = add_rule(policy::assignment_of("allow", rule));
  approvals_->review(setup_.access);
  return remarks;
}

void Network::decide(const control_request::Decide& decision) {
  const std::optional<policy::Destination> to = approvals_->destination_of(decision.id);
  if (decision.is_lasting) {
    if (!to) fail("a command is answered once at a time; leave --always out");
    add_rule(policy::assignment_of(decision.is_yes ? "allow" : "deny", to->text()));
  }
  approvals_->decide(decision.id, decision.is_yes);
}

void Network::check_free_of_secrets(const std::vector<std::string>& texts) const {
  for (size_t index = 0; index < setup_.secret_values.size(); ++index) {
    if (!contains_secret(texts, setup_.secret_values[index])) continue;
    fail(
        "the value of the secret {} is in the command or its variables; quote the variable, so "
        "that "
        "the sandbox's shell expands it",
        plan_->network.access.secrets.at(index).name);
  }
}

void Network::begin_finishing() {
  if (std::exchange(is_closing_, true)) return;
  approvals_->refuse_all();
  answer({protocol::GatewayAnswer::kFinish});
}

void Network::release_guest() {
  begin_finishing();
  if (tunnels_ && has_packet(tunnels_)) start_gateway();
  // Abort first; otherwise the gateway would mistake the closed bridge for a clean end of stream.
  if (bridge_ && (bridge_->is_busy() || bridge_->has_lost_bytes()))
    answer({protocol::GatewayAnswer::kCut});
  bridge_.reset();
}

Incidents Network::close() {
  answer({protocol::GatewayAnswer::kCut});
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  while (reports_ && Clock::now() < deadline) {
    Poller poller;
    watch(poller);
    poller.wait(deadline);
  }
  gateway_.reset();
  while (reports_ && has_packet(reports_)) receive_reports();
  resolver_.reset();
  listeners_.clear();
  return std::move(incidents_);
}

}  // namespace cordon::supervisor
