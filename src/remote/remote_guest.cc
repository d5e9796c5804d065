#include "remote/remote_guest.h"

#include <algorithm>

#include "base/text.h"
#include "policy/units.h"
#include "remote/bootstrap.h"
#include "remote/remote_proxy.h"
#include "remote/sync_set.h"
#include "sys/debug_log.h"
#include "sys/packets.h"

namespace cordon::remote {
namespace {

using namespace std::chrono_literals;

class RemoteRun : public confine::Monitor {
 public:
  RemoteRun(const plan::Plan& plan, RemoteTarget target)
      : place_(plan.remote.value().place),
        target_(std::move(target)),
        transport_(target_.transport, target_.env_changes) {}
  RemoteRun(const RemoteRun&) = delete;
  RemoteRun& operator=(const RemoteRun&) = delete;

  ~RemoteRun() override {
    try {
      transport_.finish(has_final_fetch_ ? 30s : 1s);
    } catch (const Error& error) {
      debug("cannot end the transport: {}", error.what());
    }
  }

  void start(const plan::Plan& plan, const backend::ProgressReporter& reporter,
             confine::StartedGuest& guest) {
    check_kernel(plan, bootstrap_agent(transport_, place_), guest);
    remote_message::SandboxSpec spec = sandbox_spec_for(plan);
    if (!target_.resources && !plan.is_ephemeral)
      remote_copy_note_ = fmt::format(
          ", and are in sandboxes/{} of Cordon's directory there until the next run", spec.key);
    spec.is_debugging = is_debugging();
    spec.has_interfaces = target_.has_interfaces;
    spec.accepted_mounts = target_.accepted_mounts;
    RemoteProxy proxy = start_remote_proxy(plan, spec, transport_.take_socket(), reporter);
    guest.process = std::move(proxy.process);
    guest.channel = std::move(proxy.channel);
    events_ = std::move(proxy.events);
    while (!running_) {
      if (!events_ || termination_reason_) fail("cannot start on {}: {}", place_, cause());
      wait_or_interrupt(events_, POLLIN, Clock::now() + 1h);
      read_events();
      if (is_delivered_ && target_.on_delivered) std::exchange(target_.on_delivered, nullptr)();
    }
    fetched_ = Clock::now();
    guest.remote_report = running_;
  }

  void watch(Poller& poller) override {
    if (events_) poller.watch(events_, POLLIN, [this] { read_events(); });
  }

  void finish(const Process& proxy) override {
    proxy.signal(SIGKILL);
    try {
      while (!wait_or_interrupt(proxy.pidfd(), POLLIN, Clock::now() + 1h)) {
      }
    } catch (const StartInterrupted&) {
      proxy.signal(kProxyAbortSignal);
    }
  }

  uint64_t memory_kills() override {
    read_events();
    return memory_kills_;
  }

  // Lost changes are reported in preference to an exceeded limit.
  std::optional<protocol::Outcome> termination_reason() override {
    read_events();
    if (!events_ && !has_final_fetch_) {
      const auto age = std::chrono::ceil<std::chrono::seconds>(Clock::now() - fetched_);
      return protocol::Outcome{
          .message = fmt::format(
              "lost the sandbox on {}: {}. What was fetched is staged, and your files are "
              "untouched; changes of the last {} may be missing{}",
              place_, cause(), policy::format_duration(age), remote_copy_note_)};
    }
    if (termination_reason_ && termination_reason_->reason == protocol::TerminationReason::error) {
      if (diagnosis()) return diagnosis();
      return protocol::Outcome{.message =
                                   fmt::format("on {}: {}", place_, termination_reason_->message)};
    }
    if (termination_reason_ || left_out_ == 0) return termination_reason_;
    return protocol::Outcome{
        .message = fmt::format("{} too deep or too long to fetch from {}; the rest is staged",
                               count_of(left_out_, "path"), place_)};
  }

  [[nodiscard]] std::optional<protocol::TransferCounts> transferred() const override {
    return counts_;
  }
  std::string console() override { return transport_.stderr_text(); }

 private:
  void check_kernel(const plan::Plan& plan, const std::string& boot,
                    confine::StartedGuest& guest) const {
    if (boot != trim(read_file(kCurrentDirectory, "/proc/sys/kernel/random/boot_id"))) return;
    if (plan.remote->needs_other_kernel)
      fail("{} runs on this machine's own kernel, and --risk high needs another", place_);
    guest.warning = fmt::format("warning: {} runs on this machine's own kernel", place_);
  }

  void read_events() {
    while (const std::optional<Packet> packet = events_ ? receive_packet(events_) : std::nullopt) {
      if (packet->bytes.empty()) return events_.close();
      std::visit(
          [this](const auto& event) { handle(event); },
          decoded<protocol::RemoteProxyEvent>(packet->bytes, "an event from the remote proxy"));
    }
  }

  void handle(remote_message::Delivered /*delivered*/) { is_delivered_ = true; }
  void handle(const remote_message::Running& running) { running_ = running; }
  void handle(const protocol::TransferCounts& counts) { counts_ = counts; }
  void handle(remote_message::MemoryKills kills) { memory_kills_ = kills.total; }
  void handle(const remote_message::Lost& lost) {
    if (fault_.empty()) fault_ = lost.reason;
  }
  void handle(const remote_message::Terminated& terminated) {
    termination_reason_ =
        protocol::stopped_by(terminated.outcome.reason, terminated.outcome.message);
  }
  void handle(const remote_message::Fetched& fetched) {
    fetched_ = Clock::now();
    has_final_fetch_ = fetched.is_last;
    if (has_final_fetch_) left_out_ = fetched.left_out;
  }

  const std::optional<protocol::Outcome>& diagnosis() {
    if (target_.diagnose) diagnosis_ = std::exchange(target_.diagnose, nullptr)();
    return diagnosis_;
  }

  std::string cause() {
    if (diagnosis()) return diagnosis_->message;
    if (termination_reason_ && termination_reason_->reason == protocol::TerminationReason::error)
      return termination_reason_->message;
    if (!fault_.empty()) return fault_;
    transport_.finish(1s);
    if (transport_.stderr_text().empty()) return "the connection has ended";
    return fmt::format("{} says: {}", transport_.name(), transport_.last_error_line());
  }

  std::string place_;
  RemoteTarget target_;
  uint64_t memory_kills_ = 0;
  Tool transport_;
  Fd events_;
  bool is_delivered_ = false;
  std::optional<remote_message::Running> running_;
  std::optional<protocol::Outcome> termination_reason_;
  std::optional<protocol::Outcome> diagnosis_;
  std::string fault_;
  std::string remote_copy_note_;
  Clock::time_point fetched_;
  bool has_final_fetch_ = false;  // the last fetch is in place
  uint64_t left_out_ = 0;
  std::optional<protocol::TransferCounts> counts_;
};

}  // namespace

plan::BackendSpec remote_spec(std::string_view name, protocol::RemoteKind kind,
                              std::string_view options) {
  return {.name = name,
          .guarantees = plan::kContainerGuarantees,
          .traits = {.strategies = {plan::Strategy::copy, plan::Strategy::bind},
                     .view = plan::FileView::engine,
                     .remote_kind = kind},
          .options = options};
}

confine::StartedGuest start_remote_guest(const plan::Plan& plan, RemoteTarget target,
                                         const backend::ProgressReporter& reporter) {
  const auto run = std::make_shared<RemoteRun>(plan, std::move(target));
  confine::StartedGuest guest{.resources = run};
  run->start(plan, reporter, guest);
  guest.monitor = run;
  return guest;
}

void complete_for_containers(plan::Plan& plan) {
  constexpr uid_t kFirstId = 100'000'000;
  uid_t id = kFirstId + parse_number<uid_t>(random_hex(4).substr(1), 16).value();
  if (const std::string asked = option_of(plan, "uid"); !asked.empty()) {
    id = parse_number<uid_t>(asked).value_or(0);
    if (id == 0 || id > INT32_MAX) fail("uid={}: give a number from 1 to {}", asked, INT32_MAX);
  }
  plan.inside = {id, id};
  for (const VolumeBind& bind : volume_binds(plan)) {
    if (!is_utf8(bind.target))
      fail("a container engine cannot be given the path {}, which is not UTF-8", bind.target);
  }
}

Argv await_program(const std::string& path, const Argv& arguments) {
  Argv argv = {"sh", "-c",
               R"(n=0; until [ -x "$0" ]; do [ $n -lt 12000 ] || exit 1; n=$((n + 1)); )"
               R"(sleep 0.05; done; exec "$0" "$@")",
               path};
  append(argv, arguments);
  return argv;
}

}  // namespace cordon::remote
