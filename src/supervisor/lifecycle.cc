#include "supervisor/lifecycle.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace cordon::supervisor {
namespace {

using Stage = policy::LifecycleStage;

constexpr size_t kMaxOutputTail = 1000;

// The commands of a start or an attach often run a server, and never end.
std::optional<std::chrono::seconds> wait_limit_for(Stage stage, std::optional<Stage> wait_for) {
  if (stage < Stage::post_start || wait_for >= stage) return std::nullopt;
  if (wait_for) return std::chrono::seconds(0);
  return std::chrono::seconds(stage == Stage::post_start ? 30 : 2);
}

}  // namespace

Lifecycle::Lifecycle(const plan::Plan& plan, Commands& commands, protocol::Streams& streams,
                     Report notify, Report alert)
    : plan_(plan),
      commands_(commands),
      streams_(streams),
      notify_(std::move(notify)),
      alert_(std::move(alert)) {}

void Lifecycle::start(bool attaches, const Poll& poll) {
  if (!plan_.devcontainer) return;
  for (const plan::PlannedStep& step : plan_.devcontainer->steps) {
    if (step.record.empty()) {
      if (attaches || step.stage != Stage::post_attach) steps_.push_back(&step);
      continue;
    }
    if (plan_.devcontainer->source->starts_afresh) remove_file(kCurrentDirectory, step.record);
    if (!try_stat(kCurrentDirectory, step.record)) steps_.push_back(&step);
  }
  is_starting_ = true;
  advance();
  while (!is_settled() && poll(wait_until_)) {
  }
  is_starting_ = false;
  if (!running_.empty() && is_settled())
    notify_(fmt::format("{} goes on in the background", policy::name_of(steps_.front()->stage)));
}

void Lifecycle::attach() {
  const auto is_for_attach = [](const plan::PlannedStep* step) {
    return step->stage == Stage::post_attach;
  };
  if (!plan_.devcontainer || has_failed_before_attach_ ||
      std::ranges::any_of(steps_, is_for_attach))
    return;
  for (const plan::PlannedStep& step : plan_.devcontainer->steps) {
    if (is_for_attach(&step)) steps_.push_back(&step);
  }
}

void Lifecycle::handle(const protocol::CommandEvent& event) {
  for (Running& each : running_) each.client.handle(event);
}

bool Lifecycle::is_settled() const {
  return steps_.empty() || (wait_until_ && Clock::now() >= *wait_until_);
}

void Lifecycle::advance() {
  const auto has_ended = [](const Running& each) { return each.client.has_ended(); };
  if (!running_.empty() && std::ranges::all_of(running_, has_ended)) end_step();
  if (running_.empty() && !steps_.empty()) begin_step();
}

void Lifecycle::begin_step() {
  const plan::PlannedStep& step = *steps_.front();
  const plan::DevcontainerPlan& container = *plan_.devcontainer;
  const auto limit = wait_limit_for(step.stage, container.settings.wait_for);
  wait_until_ = limit ? std::optional(Clock::now() + *limit) : std::nullopt;
  for (const policy::LifecycleCommand& command : step.commands) {
    const std::string& directory = container.source->variables.container_folder;
    message::Spawn request{commands_.next_id(), command.argv, {"PWD=" + directory}, directory};
    request.wiring = {protocol::Wiring::null, protocol::Wiring::stream, protocol::Wiring::stream};
    request.keeps_output = true;
    std::string label(policy::name_of(step.stage));
    if (!command.name.empty()) label += fmt::format(" ({})", command.name);
    if (is_starting_) notify_(fmt::format("{}: {}", label, command.text));
    const Running& running =
        running_.emplace_back(Running{protocol::CommandClient(request), label});
    for (const protocol::Port port : {protocol::Port::output, protocol::Port::errors}) {
      const auto on_data = [this, id = request.command](std::string_view bytes) {
        take_output(id, bytes);
      };
      streams_.receive_into(
          running.client.stream(port),
          {open_file(kCurrentDirectory, "/dev/null", O_WRONLY | O_NONBLOCK), nullptr, on_data});
    }
    commands_.spawn(std::move(request), {}, protocol::LiveCommand::Kind::detached);
  }
}

// Later, the terminal is the command's.
void Lifecycle::take_output(protocol::CommandId id, std::string_view bytes) {
  if (is_starting_) return write_all(STDERR_FILENO, bytes, "the standard error");
  for (Running& each : running_) {
    if (each.client.id() != id) continue;
    each.tail += bytes;
    each.tail.erase(0, each.tail.size() - std::min(each.tail.size(), kMaxOutputTail));
  }
}

void Lifecycle::end_step() {
  const plan::PlannedStep& step = *steps_.front();
  steps_.pop_front();
  bool has_failed = false;
  for (const Running& each : std::exchange(running_, {})) {
    const protocol::Outcome outcome = each.client.outcome();
    if (outcome.exit_code == 0) continue;
    has_failed = true;
    if (each.client.exited() && each.client.exited()->killed_with_sandbox) continue;
    const std::string_view said = trim(each.tail);
    const std::string detail(said.empty() ? outcome.message : said.substr(said.rfind('\n') + 1));
    (is_starting_ ? notify_ : alert_)(
        fmt::format("warning: {} failed with status {}{}{}; {}it runs again at the next {}",
                    each.label, outcome.exit_code, detail.empty() ? "" : ": ", printable(detail),
                    steps_.empty() ? "" : "the commands after it are skipped, and ",
                    step.stage == Stage::post_attach ? "attach" : "start"));
  }
  if (has_failed) {
    has_failed_before_attach_ = step.stage != Stage::post_attach;
    steps_.clear();
  } else if (!step.record.empty()) {
    make_directories(std::string(parent_of(step.record)), S_IRWXU);
    overwrite_file(kCurrentDirectory, step.record, "");
  }
}

}  // namespace cordon::supervisor
