#include "ui/terminals.h"

#include "base/text.h"
#include "state/run_ending.h"

namespace cordon::ui {
namespace {

WindowSize size_in(const Json& size) {
  constexpr int64_t kMaxCells = 1000;
  return {static_cast<uint16_t>(size.number("rows", 1, kMaxCells)),
          static_cast<uint16_t>(size.number("columns", 1, kMaxCells))};
}

void send_event(LineStream& stream, const Json& event) { stream.send(event.dump() + "\n"); }

void send_output(LineStream& stream, std::string_view bytes) {
  send_event(stream, {{"type", "output"}, {"data", gateway::to_base64(bytes)}});
}

void send_end(LineStream& stream, const protocol::Outcome& outcome) {
  send_event(stream, {{"type", "end"},
                      {"exit_code", outcome.exit_code},
                      {"message", outcome.message.empty() ? Json() : Json(outcome.message)}});
}

// The lines of a stored screen end without a carriage return.
std::string with_returns(std::string_view text) {
  std::string bytes;
  for (const char each : text) bytes += each == '\n' ? "\r\n" : std::string(1, each);
  return bytes;
}

}  // namespace

void Terminals::attach(serve::Exchange& exchange, const policy::SandboxName& name,
                       LineStream stream) {
  const WindowSize size = size_in(exchange.read_json());
  const auto state = state::StateDirectory::open(state_directory_);
  const auto directory = state ? state::SandboxDirectory::open(*state, name) : std::nullopt;
  if (!directory) serve::refuse(404, "there is no sandbox named {}", name.text());
  if (std::unique_ptr<client::LiveSandbox> live = client::LiveSandbox::reach(*directory, {})) {
    relay(std::make_shared<client::TerminalViewer>(std::move(live), size, exchange.tick()), stream);
  } else if (const auto last = state::read_run_ending(directory->fd())) {
    send_event(stream, {{"type", "open"}, {"id", random_hex(16)}});
    send_output(stream, with_returns(last->screen));
    send_end(stream, last->outcome);
  } else {
    fail("the sandbox {} is not running", name.text());
  }
  exchange.end();
}

void Terminals::relay(const std::shared_ptr<client::TerminalViewer>& viewer, LineStream& stream) {
  const std::string id = random_hex(16);
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(viewers_, [](const auto& each) { return each.second.expired(); });
    viewers_[id] = viewer;
  }
  send_event(stream, {{"type", "open"}, {"id", id}});
  for (; const auto output = viewer->read([&] { stream.tick(); }); stream.tick())
    send_output(stream, *output);
  send_end(stream, viewer->outcome());
}

void Terminals::type(serve::Exchange& exchange, const std::string& id) {
  const Json request = exchange.read_json();
  const std::optional<std::string> keys = gateway::from_base64(request.text("data", ""));
  if (!keys) serve::refuse(400, "the keys must be in Base64");
  std::shared_ptr<client::TerminalViewer> viewer;
  if (const std::lock_guard lock(mutex_); viewers_.contains(id)) viewer = viewers_[id].lock();
  if (!viewer) serve::refuse(404, "that terminal is closed");
  if (!request["size"].is_null()) viewer->resize(size_in(request["size"]));
  if (!keys->empty() && !viewer->write(*keys, exchange.tick()))
    serve::refuse(404, "that terminal is closed");
  exchange.reply(200, Fields());
}

}  // namespace cordon::ui
