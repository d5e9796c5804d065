#include "gateway/supervisor_link.h"

#include <algorithm>

#include "base/codec.h"
#include "sys/packets.h"

namespace cordon {

void SupervisorLink::take_rules(const GatewayAnswer& answer) {
  new_rules_.resize(answer.piece_offset);
  new_rules_ += answer.piece;
  if (new_rules_.size() < answer.whole_size) return;
  auto rules = decoded<GatewayRules>(std::exchange(new_rules_, {}), "the new rules");
  setup_.access.mode = rules.access.mode;
  setup_.access.allow = std::move(rules.access.allow);
  setup_.access.deny = std::move(rules.access.deny);
  setup_.access.is_narrowed = rules.access.is_narrowed;
  setup_.access.only = std::move(rules.access.only);
  setup_.access.own_addresses = std::move(rules.access.own_addresses);
  setup_.upstream = std::move(rules.upstream);
}

void SupervisorLink::receive() {
  while (!is_closed_) {
    const std::optional<Packet> packet = receive_packet(socket_.fd());
    if (!packet) return;
    is_closed_ = packet->bytes.empty();
    if (is_closed_) return socket_.wake();
    const auto answer = decoded<GatewayAnswer>(packet->bytes, "the supervisor's answer");
    if (answer.ticket >= GatewayAnswer::kResume)
      is_paused_ = answer.ticket == GatewayAnswer::kPause;
    wants_cut_ |= answer.ticket == GatewayAnswer::kCut;
    is_finishing_ |= wants_cut_ || answer.ticket == GatewayAnswer::kFinish;
    if (answer.ticket == GatewayAnswer::kNewRules) take_rules(answer);
    std::erase_if(asked_, [&](const auto& entry) {
      if (entry.second->ticket == answer.ticket) entry.second->refusal = answer.refusal;
      return entry.second->refusal.has_value();
    });
    moved_.ring();
  }
}

Task<> SupervisorLink::listen() {
  for (receive(); !is_closed_; receive()) co_await socket_.wait(Waitable::For::reading);
}

Task<> SupervisorLink::await_finishing() {
  while (!is_finishing_) co_await moved_.wait();
}

void SupervisorLink::begin_finishing() {
  is_finishing_ = true;
  moved_.ring();
}

void SupervisorLink::send_queued() {
  while (!queue_.empty() && send_packet(socket_.fd(), queue_.front()) != EAGAIN) queue_.pop_front();
}

void SupervisorLink::tell(GatewayNews news) {
  constexpr size_t kLongestText = 1024;
  Incident& about = news.about;
  if (about.why.value.size() > kLongestText) about.why = {about.why.reason};
  for (std::string* text : {&about.method, &about.path, &about.why.reason})
    text->resize(std::min(text->size(), kLongestText));
  const auto [repeat, is_new] = repeats_.try_emplace(encoded(news), 0);
  if (!is_new) {
    ++repeat->second;
    return;
  }
  queue_.push_back(repeat->first);
  send_queued();
  told_.ring();
}

Task<> SupervisorLink::flush() {
  for (const auto& [packet, count] : std::exchange(repeats_, {})) {
    if (count == 0) continue;
    auto news = decoded<GatewayNews>(packet, "a decision");
    news.count = count;
    queue_.push_back(encoded(news));
  }
  for (send_queued(); !queue_.empty(); send_queued()) co_await socket_.wait(Waitable::For::writing);
  moved_.ring();
}

Task<> SupervisorLink::deliver() {
  for (Bell pause;;) {
    while (repeats_.empty()) co_await told_.wait();
    co_await pause.wait(Clock::now() + std::chrono::milliseconds(100));
    co_await flush();
  }
}

Task<> SupervisorLink::keep_up() {
  constexpr size_t kMostUntold = 4096;
  for (receive(); is_paused_ || queue_.size() >= kMostUntold; receive()) co_await moved_.wait();
}

// The supervisor enforces the approval timeout. The deadline here is a fallback for when it is
// suspended.
Task<std::string> SupervisorLink::ask(Incident about) {
  const std::string subject = about.subject();
  if (!asked_.contains(subject)) {
    if (asked_.size() >= kMostQuestions) co_return "too many other requests wait for approval";
    asked_[subject] = std::make_shared<Asked>(Asked{++last_ticket_});
    tell({.kind = GatewayNews::Kind::question, .about = std::move(about), .ticket = last_ticket_});
  }
  const std::shared_ptr<Asked> asked = asked_.at(subject);
  const Clock::time_point deadline =
      Clock::now() + std::chrono::milliseconds(setup_.ask_milliseconds + 5000);
  while (!asked->refusal && Clock::now() < deadline) co_await moved_.wait(deadline);
  co_return asked->refusal.value_or("nobody approved it in time");
}

}  // namespace cordon
