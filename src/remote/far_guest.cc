#include "remote/far_guest.h"

#include <algorithm>

#include "policy/units.h"
#include "remote/bootstrap.h"
#include "remote/cargo.h"
#include "remote/courier.h"
#include "sys/packets.h"
#include "base/text.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kUsualMemory = uint64_t{4} << 30;
constexpr uint64_t kUsualProcessors = 2000;

class FarRun : public Attendant {
 public:
  FarRun(const Plan& plan, FarSite site)
      : place_(plan.far.value().place),
        site_(std::move(site)),
        transport_(site_.transport, site_.changes) {}
  FarRun(const FarRun&) = delete;
  FarRun& operator=(const FarRun&) = delete;

  ~FarRun() override {
    try {
      transport_.finish(is_whole_ ? 30s : 1s);
    } catch (const Error&) {
      return;
    }
  }

  void start(const Plan& plan, const Herald& herald, StartedGuest& guest) {
    check_kernel(plan, meet_agent(transport_, place_), guest);
    far::Orders orders = orders_for(plan);
    if (!site_.remains && !plan.is_fleeting)
      kept_there_ = fmt::format(
          ", and are in sandboxes/{} of Cordon's folder there until the next run", orders.key);
    orders.has_interfaces = site_.has_interfaces;
    orders.accepted_mounts = site_.accepted_mounts;
    Courier courier = start_courier(plan, orders, transport_.take_socket(), herald);
    guest.process = std::move(courier.process);
    guest.channel = std::move(courier.channel);
    news_ = std::move(courier.news);
    while (!running_) {
      if (!news_ || ruling_) fail("cannot start on {}: {}", place_, cause());
      wait_or_interrupt(news_, POLLIN, Clock::now() + 1h);
      listen();
      if (is_delivered_ && site_.on_delivered) std::exchange(site_.on_delivered, nullptr)();
    }
    fetched_ = Clock::now();
  }

  void amend(Plan& plan) const override {
    const auto adopt = [](std::optional<Limit>& limit, Enforcer enforcer) {
      if (limit && enforcer <= Enforcer::guest) limit->enforcer = enforcer;
    };
    adopt(plan.limits.memory, running_->memory);
    adopt(plan.limits.cpus, running_->cpus);
    adopt(plan.limits.pids, running_->pids);
    plan.filter.hold_connects = running_->holds_connects;
    plan.caveats.insert(plan.caveats.end(), running_->caveats.begin(), running_->caveats.end());
  }

  void watch(Poller& poller) override {
    if (news_) poller.watch(news_, POLLIN, [this] { listen(); });
  }

  void finish(const Process& courier) override {
    courier.signal(SIGKILL);
    try {
      while (!wait_or_interrupt(courier.pidfd(), POLLIN, Clock::now() + 1h)) {
      }
    } catch (const StartInterrupted&) {
      courier.signal(kCourierAbortSignal);
    }
  }

  // Lost changes are reported in preference to an exceeded limit.
  std::optional<Mishap> mishap() override {
    listen();
    if (!news_ && !is_whole_) {
      const auto age = std::chrono::ceil<std::chrono::seconds>(Clock::now() - fetched_);
      return Mishap{
          .message = fmt::format(
              "lost the sandbox on {}: {}. What was fetched is staged, and your files are "
              "untouched; changes of the last {} may be missing{}",
              place_, cause(), format_duration(age), kept_there_)};
    }
    if (ruling_ && ruling_->kind == Mishap::Kind::error) {
      if (diagnosis()) return diagnosis();
      return Mishap{.message = fmt::format("on {}: {}", place_, ruling_->message)};
    }
    if (ruling_ || left_out_ == 0) return ruling_;
    return Mishap{.message =
                      fmt::format("{} too deep or too long to fetch from {}; the rest is staged",
                                  count_of(left_out_, "path"), place_)};
  }

  [[nodiscard]] std::optional<TransferCounts> transferred() const override { return counts_; }
  std::string console() override { return transport_.complaints(); }

 private:
  void check_kernel(const Plan& plan, const std::string& boot, StartedGuest& guest) const {
    if (boot != trim(read_file(kCurrentFolder, "/proc/sys/kernel/random/boot_id"))) return;
    if (plan.far->needs_other_kernel)
      fail("{} runs on this machine's own kernel, and --risk high needs another", place_);
    guest.warning = fmt::format("warning: {} runs on this machine's own kernel", place_);
  }

  void listen() {
    while (const std::optional<Packet> packet = news_ ? receive_packet(news_) : std::nullopt) {
      if (packet->bytes.empty()) return news_.close();
      const auto item = decoded<CourierNews>(packet->bytes, "an event from the remote proxy");
      is_delivered_ |= std::holds_alternative<far::Delivered>(item);
      if (const auto* running = std::get_if<far::Running>(&item)) running_ = *running;
      if (const auto* counts = std::get_if<TransferCounts>(&item)) counts_ = *counts;
      if (const auto* lost = std::get_if<news::Lost>(&item); lost != nullptr && fault_.empty())
        fault_ = lost->reason;
      if (const auto* ruling = std::get_if<Mishap>(&item))
        ruling_ = {std::min(ruling->kind, Mishap::Kind::timeout), ruling->message};
      if (const auto* fetched = std::get_if<news::Fetched>(&item)) {
        fetched_ = Clock::now();
        is_whole_ = fetched->is_last;
        if (is_whole_) left_out_ = fetched->left_out;
      }
    }
  }

  const std::optional<Mishap>& diagnosis() {
    if (site_.diagnose) diagnosis_ = std::exchange(site_.diagnose, nullptr)();
    return diagnosis_;
  }

  std::string cause() {
    if (diagnosis()) return diagnosis_->message;
    if (ruling_ && ruling_->kind == Mishap::Kind::error) return ruling_->message;
    if (!fault_.empty()) return fault_;
    transport_.finish(1s);
    if (transport_.complaints().empty()) return "the connection has ended";
    return fmt::format("{} says: {}", transport_.name(), transport_.last_complaint());
  }

  std::string place_;
  FarSite site_;
  Tool transport_;
  Fd news_;
  bool is_delivered_ = false;
  std::optional<far::Running> running_;
  std::optional<Mishap> ruling_;
  std::optional<Mishap> diagnosis_;
  std::string fault_;
  std::string kept_there_;
  Clock::time_point fetched_;
  bool is_whole_ = false;  // the last fetch is in place
  uint64_t left_out_ = 0;
  std::optional<TransferCounts> counts_;
};

}  // namespace

Guarantees far_guarantees(std::string_view backend, FarSide side, std::string_view options) {
  return {.backend = backend,
          .files = true,
          .processes = true,
          .privileges = true,
          .network = true,
          .secrets = true,
          .strategies = {Strategy::copy, Strategy::bind},
          .view = FileView::engine,
          .far_side = side,
          .options = options};
}

StartedGuest start_far_guest(const Plan& plan, FarSite site, const Herald& herald) {
  const auto run = std::make_shared<FarRun>(plan, std::move(site));
  StartedGuest guest{.remains = run};
  run->start(plan, herald, guest);
  guest.attendant = run;
  return guest;
}

void complete_for_containers(Plan& plan) {
  constexpr uid_t kFirstId = 100'000'000;
  uid_t id = kFirstId + parse_number<uid_t>(random_word(4).substr(1), 16).value();
  if (const std::string asked = option_of(plan, "uid"); !asked.empty()) {
    id = parse_number<uid_t>(asked).value_or(0);
    if (id == 0 || id > INT32_MAX) fail("uid={}: give a number from 1 to {}", asked, INT32_MAX);
  }
  plan.inside = {id, id};
  for (Variable& variable : plan.environment) {
    if ((variable.name == "USER" || variable.name == "LOGNAME") && variable.value == "root")
      variable.value = "user";
  }
  LimitPlan& limits = plan.limits;
  if (!limits.memory) limits.memory = {kUsualMemory, Enforcer::engine};
  plan.far->has_usual_cpus = !limits.cpus;
  if (!limits.cpus) limits.cpus = {kUsualProcessors, Enforcer::engine};
  plan.memory_folder_bytes =
      2 * std::max(limits.memory->value, limits.disk.value_or(Limit()).value);
  for (const FarBind& bind : far_binds(plan)) {
    if (!is_utf8(bind.target))
      fail("a container engine cannot be given the path {}, which is not UTF-8", bind.target);
  }
}

Words await_program(const std::string& path, const Words& arguments) {
  Words words = {"sh", "-c",
                 R"(n=0; until [ -x "$0" ]; do [ $n -lt 12000 ] || exit 1; n=$((n + 1)); )"
                 R"(sleep 0.05; done; exec "$0" "$@")",
                 path};
  append(words, arguments);
  return words;
}

}  // namespace cordon
