#include "gateway/supervisor_connection.h"

#include <algorithm>

#include "base/codec.h"
#include "sys/debug_log.h"
#include "sys/packets.h"

namespace cordon::gateway {

void SupervisorConnection::take_rules(const protocol::GatewayAnswer& answer) {
  new_rules_.resize(answer.piece_offset);
  new_rules_ += answer.piece;
  if (new_rules_.size() < answer.whole_size) return;
  auto rules = decoded<protocol::GatewayRules>(std::exchange(new_rules_, {}), "the new rules");
  setup_.access.mode = rules.access.mode;
  setup_.access.allow = std::move(rules.access.allow);
  setup_.access.deny = std::move(rules.access.deny);
  setup_.access.is_narrowed = rules.access.is_narrowed;
  setup_.access.only = std::move(rules.access.only);
  setup_.access.own_addresses = std::move(rules.access.own_addresses);
  setup_.upstream = std::move(rules.upstream);
}

void SupervisorConnection::receive() {
  while (!is_closed_) {
    std::optional<Packet> packet = receive_packet(socket_.fd(), true);
    if (!packet) return;
    is_closed_ = packet->bytes.empty();
    if (is_closed_) return socket_.wake();
    const auto answer = decoded<protocol::GatewayAnswer>(packet->bytes, "the supervisor's answer");
    if (answer.ticket >= protocol::GatewayAnswer::kResume)
      is_paused_ = answer.ticket == protocol::GatewayAnswer::kPause;
    should_abort_uploads_ |= answer.ticket == protocol::GatewayAnswer::kCut;
    is_finishing_ |= should_abort_uploads_ || answer.ticket == protocol::GatewayAnswer::kFinish;
    if (answer.ticket == protocol::GatewayAnswer::kNewRules) take_rules(answer);
    if (answer.ticket == protocol::GatewayAnswer::kListener && packet->descriptor)
      on_listener(std::move(packet->descriptor), answer.port);
    if (answer.ticket == protocol::GatewayAnswer::kInbound && packet->descriptor)
      on_inbound(std::move(packet->descriptor), answer.port);
    if (answer.ticket == protocol::GatewayAnswer::kPong) last_pong_ = answer.ping;
    std::erase_if(questions_, [&](const auto& entry) {
      if (entry.second->ticket == answer.ticket) entry.second->answer = answer;
      return entry.second->answer.has_value();
    });
    state_changed_.notify_all();
  }
}

Task<> SupervisorConnection::listen() {
  for (receive(); !is_closed_; receive()) co_await socket_.wait(Waitable::For::reading);
}

Task<> SupervisorConnection::await_finishing() {
  while (!is_finishing_) co_await state_changed_.wait();
}

void SupervisorConnection::begin_finishing() {
  is_finishing_ = true;
  state_changed_.notify_all();
}

void SupervisorConnection::send_queued() {
  while (!queue_.empty() && send_packet(socket_.fd(), queue_.front()) != EAGAIN) queue_.pop_front();
}

void SupervisorConnection::report(protocol::GatewayEvent event) {
  constexpr size_t kMaxTextLength = 1024;
  protocol::Incident& about = event.about;
  // A request's path may hold a key.
  debug("{} {}:{}", protocol::name_of(event.kind), about.host, about.port);
  if (about.why.value.size() > kMaxTextLength) about.why = {about.why.reason};
  for (std::string* text : {&about.method, &about.path, &about.why.reason})
    text->resize(std::min(text->size(), kMaxTextLength));
  const auto [repeat, is_new] = repeats_.try_emplace(encoded(event), 0);
  if (!is_new) {
    ++repeat->second;
    return;
  }
  queue_.push_back(repeat->first);
  send_queued();
  report_added_.notify_all();
}

Task<> SupervisorConnection::flush() {
  for (const auto& [packet, count] : std::exchange(repeats_, {})) {
    if (count == 0) continue;
    auto event = decoded<protocol::GatewayEvent>(packet, "a decision");
    event.count = count;
    queue_.push_back(encoded(event));
  }
  for (send_queued(); !queue_.empty(); send_queued()) co_await socket_.wait(Waitable::For::writing);
  state_changed_.notify_all();
}

Task<> SupervisorConnection::deliver() {
  for (Notifier pause;;) {
    while (repeats_.empty()) co_await report_added_.wait();
    co_await pause.wait(Clock::now() + std::chrono::milliseconds(100));
    co_await flush();
  }
}

Task<> SupervisorConnection::synchronize() {
  constexpr size_t kMaxQueuedReports = 4096;
  for (receive(); is_paused_ || queue_.size() >= kMaxQueuedReports; receive())
    co_await state_changed_.wait();
}

// The supervisor enforces the timeout. The deadline here is a fallback for when it is suspended.
Task<std::optional<protocol::GatewayAnswer>> SupervisorConnection::await_answer(
    std::string subject, protocol::GatewayEvent question, std::chrono::milliseconds timeout) {
  if (!questions_.contains(subject)) {
    question.ticket = ++last_ticket_;
    questions_[subject] = std::make_shared<PendingQuestion>(PendingQuestion{question.ticket});
    report(std::move(question));
  }
  const std::shared_ptr<PendingQuestion> pending = questions_.at(subject);
  const Clock::time_point deadline = Clock::now() + timeout + std::chrono::seconds(5);
  while (!pending->answer && Clock::now() < deadline) co_await state_changed_.wait(deadline);
  co_return pending->answer;
}

Task<std::string> SupervisorConnection::ask(protocol::Incident about) {
  const std::string subject = about.subject();
  if (!questions_.contains(subject) && questions_.size() >= protocol::kMaxQuestions)
    co_return "too many other requests wait for approval";
  const protocol::GatewayEvent question{protocol::GatewayEvent::Kind::question, std::move(about)};
  const std::optional<protocol::GatewayAnswer> answer =
      co_await await_answer(subject, question, std::chrono::milliseconds(setup_.ask_milliseconds));
  co_return answer ? answer->refusal : "nobody approved it in time";
}

Task<std::string> SupervisorConnection::refetch(std::string name) {
  const protocol::GatewayEvent question{.kind = protocol::GatewayEvent::Kind::refetch,
                                        .detail = name};
  const std::string subject = "the secret " + name;
  const std::optional<protocol::GatewayAnswer> answer =
      co_await await_answer(subject, question, protocol::kRefetchTimeout);
  questions_.erase(subject);
  co_return answer ? answer->piece : "";
}

// A full socket drops a ping or its answer, so the ping is repeated.
Task<> SupervisorConnection::confirm_end() {
  const uint32_t ping = ++last_ping_;
  for (Clock::time_point retry; last_pong_ < ping;) {
    if (Clock::now() >= retry) {
      send_packet(socket_.fd(),
                  encoded(protocol::GatewayEvent{.kind = protocol::GatewayEvent::Kind::ping,
                                                 .ticket = last_ping_}));
      retry = Clock::now() + std::chrono::seconds(1);
    }
    co_await state_changed_.wait(retry);
  }
  // `Gateway::finish` resets the connection, and then ends the process.
  while (should_abort_uploads_) co_await state_changed_.wait();
}

}  // namespace cordon::gateway
