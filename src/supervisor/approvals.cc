#include "supervisor/approvals.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "policy/units.h"
#include "state/sandbox_directory.h"
#include "sys/debug_log.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {

std::string Approvals::add(const policy::Destination& to, const std::string& reason,
                           uint32_t ticket) {
  return enqueue({{.destination = to.text(), .reason = reason},
                  to,
                  [this, ticket](const std::string& refusal) {
                    send_({ticket, refusal});
                  }});
}

std::string Approvals::add_command(const std::string& line, const std::string& reason,
                                   protocol::CommandId asker, Reply reply) {
  const std::string shown = std::string(protocol::WaitingRequest::kCommandPrefix) + printable(line);
  return enqueue({{.destination = shown, .reason = reason}, std::nullopt, std::move(reply), asker});
}

void Approvals::withdraw(protocol::CommandId asker) {
  std::erase_if(waiting_, [&](const Waiting& each) {
    if (each.asker == asker) log_.answer(each.request, false, "end");
    return each.asker == asker;
  });
}

std::string Approvals::enqueue(Waiting waiting) {
  waiting.request.id = random_hex(3);
  waiting.request.since = wall_clock_now();
  waiting.due = Clock::now() + policy_.ask_timeout;
  const protocol::WaitingRequest& request = waiting_.emplace_back(std::move(waiting)).request;
  log_.request(request);
  std::string text =
      fmt::format("{0} asks to {1}; answer with `cordon approve {2}` or `cordon deny {2}`",
                  sandbox_, request.action_text(), request.id);
  if (!policy_.notifier.empty()) start_notifier(request, text);
  return text;
}

// Text that the workload chose is passed in environment variables, never in the shell command. The
// notifier's output is ignored, and its exit status is only logged.
void Approvals::start_notifier(const protocol::WaitingRequest& request, const std::string& text) {
  if (notifiers_.size() >= protocol::kMaxQuestions) return;
  const Argv variables = {"CORDON_REQUEST=" + request.id,
                          "CORDON_DESTINATION=" + request.destination, "CORDON_NAME=" + sandbox_,
                          "CORDON_MESSAGE=" + text};
  try {
    notifiers_.push_back(
        start_program({.argv = {"/bin/sh", "-c", policy_.notifier},
                       .environment = with_changes(current_environment(), variables),
                       .has_private_arguments = true}));
  } catch (const Error& error) {
    debug("the notifier did not start: {}", error.what());  // the request still waits for an answer
  }
}

// An approval is committed to the log before the connection or command proceeds.
void Approvals::answer(const Waiting& waiting, const std::string& refusal, std::string_view by) {
  log_.answer(waiting.request, refusal.empty(), by);
  if (refusal.empty()) log_.commit();
  waiting.reply(refusal);
}

std::optional<policy::Destination> Approvals::destination_of(const std::string& id) const {
  const auto found =
      std::ranges::find(waiting_, id, [](const Waiting& each) { return each.request.id; });
  if (found == waiting_.end()) fail("no request {} is waiting any more", id);
  return found->to;
}

void Approvals::decide(const std::string& id, bool is_yes) {
  std::erase_if(waiting_, [&](const Waiting& each) {
    if (each.request.id == id) answer(each, is_yes ? "" : "the user refused it", "user");
    return each.request.id == id;
  });
}

void Approvals::review(const policy::NetworkAccess& access) {
  std::erase_if(waiting_, [&](const Waiting& each) {
    if (!each.to) return false;
    const policy::Verdict denial = access.check_connection(*each.to);
    if (denial && !access.is_final(denial)) return false;
    answer(each, denial ? denial->reason : "", "rule");
    return true;
  });
}

void Approvals::refuse_all() {
  for (const Waiting& each : std::exchange(waiting_, {}))
    answer(each, "nobody approved it before the run ended", "end");
}

void Approvals::watch(Poller& poller) {
  for (; !waiting_.empty() && waiting_.front().due <= Clock::now(); waiting_.pop_front())
    answer(waiting_.front(),
           "nobody approved it within " + policy::format_duration(policy_.ask_timeout), "timeout");
  std::erase_if(notifiers_, [](const Process& each) { return !each; });
  for (Process& notifier : notifiers_)
    poller.watch(notifier.pidfd(), POLLIN,
                 [&notifier] { debug("the notifier {}", describe_status(notifier.wait())); });
}

std::optional<Clock::time_point> Approvals::due() const {
  return waiting_.empty() ? std::nullopt : std::optional(waiting_.front().due);
}

std::vector<protocol::WaitingRequest> Approvals::list() const {
  std::vector<protocol::WaitingRequest> all;
  all.reserve(waiting_.size());
  for (const Waiting& each : waiting_) all.push_back(each.request);
  return all;
}

}  // namespace cordon::supervisor
