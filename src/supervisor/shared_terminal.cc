#include "supervisor/shared_terminal.h"

#include <algorithm>

#include "base/overloaded.h"
#include "supervisor/argument_pipes.h"

namespace cordon::supervisor {
namespace {

constexpr size_t kMaxViewerBacklog = 2 << 20;
constexpr size_t kMaxTerminalFrame = 64 << 10;
constexpr size_t kMaxTranscriptBytes = 2 << 20;
constexpr std::chrono::milliseconds kPictureInterval(100);
constexpr std::chrono::seconds kViewerTimeout(5);  // for the first to come, and the last to read

// A terminal that has never been given a size reports 0 by 0.
WindowSize usable_size(WindowSize size) {
  if (size.rows == 0 || size.columns == 0) return {};
  return {std::clamp<uint16_t>(size.rows, 2, 500), std::clamp<uint16_t>(size.columns, 2, 1000)};
}

bool is_same_size(WindowSize one, WindowSize other) {
  return one.rows == other.rows && one.columns == other.columns;
}

// Sends from the front of `bytes` as much as `credit` allows.
void send_on_credit(protocol::Channel& channel, protocol::StreamId stream, std::string& bytes,
                    size_t& credit) {
  const size_t total = std::min(bytes.size(), credit);
  for (size_t at = 0; at < total; at += kMaxTerminalFrame)
    channel.send(message::Data{stream, bytes.substr(at, std::min(kMaxTerminalFrame, total - at))});
  bytes.erase(0, total);
  credit -= total;
}

}  // namespace

SharedTerminal::SharedTerminal(protocol::Channel& guest, protocol::Streams& streams,
                               message::Spawn& request, const Options& options)
    : guest_(guest),
      streams_(streams),
      command_(request),
      size_(usable_size(options.size)),
      on_started_(options.on_started),
      emulator_(size_, [this](std::string_view keys) {
        if (keys_.size() + keys.size() <= protocol::kStreamWindow) keys_ += keys;
      }) {
  if (options.awaits_viewer) first_viewer_due_ = Clock::now() + kViewerTimeout;
  request.wiring.fill(protocol::Wiring::terminal);
  request.has_terminal = request.foreground = true;
  request.modes = options.modes;
  request.size = size_;
  relay_argument_pipes(request, streams_);
}

SharedTerminal::Viewer* SharedTerminal::find(protocol::CommandId id) {
  const auto found = std::ranges::find(viewers_, id, &Viewer::id);
  return found != viewers_.end() ? &*found : nullptr;
}

void SharedTerminal::attach(protocol::CommandId id, protocol::Channel& channel,
                            const control_request::Attach& request) {
  Viewer& viewer =
      viewers_.emplace_back(Viewer{id, &channel, usable_size(request.size), request.can_suspend});
  if (!std::exchange(first_viewer_due_, std::nullopt))
    viewer.needs = screen::Draw::Kind::with_history;
  channel.send(message::Started{id, command_.pid().value_or(0)});
  activate(viewer);
  resume();
}

void SharedTerminal::detach(protocol::CommandId id) {
  std::erase_if(viewers_, [id](const Viewer& viewer) { return viewer.id == id; });
  if (active_ == id) active_ = 0;
  if (active_ != 0) return;
  if (!viewers_.empty()) activate(viewers_.back());
  resume();
}

void SharedTerminal::activate(Viewer& viewer) {
  active_ = viewer.id;
  if (is_same_size(viewer.size, size_)) return;
  size_ = viewer.size;
  emulator_.resize(size_);
  guest_.send(message::Resize{command_.id(), size_});
}

void SharedTerminal::fall_behind(Viewer& viewer, screen::Draw::Kind needs) {
  if (viewer.needs) return;
  viewer.needs = needs;
  viewer.modes = modes_;
}

void SharedTerminal::resume() {
  if (std::exchange(is_stopped_, false)) guest_.send(message::Foreground{command_.id()});
}

void SharedTerminal::handle(protocol::CommandId id, const FromViewer& message) {
  Viewer* viewer = find(id);
  if (viewer == nullptr) return;
  const Overloaded handlers{
      [&](const message::Data& data) {
        viewer->uncredited_keys += data.bytes.size();
        if (viewer->uncredited_keys > protocol::kStreamWindow)
          fail("a stream carried more than it had credit for");
        keys_ += data.bytes;
        if (screen::is_report(data.bytes)) return;
        activate(*viewer);
        resume();
      },
      [&](const message::Credit& credit) {
        viewer->credit = std::min(viewer->credit + credit.bytes, protocol::kStreamWindow);
      },
      // A terminal that closes must give the command neither an end of file nor a hang-up.
      [](const message::End& /*end*/) {}, [&](const message::Refuse& /*refusal*/) { detach(id); },
      [&](const message::Signal& signal) {
        guest_.send(message::Signal{command_.id(), signal.number, signal.whole_group});
      },
      [&](const message::Resize& resize) {
        viewer->size = usable_size(resize.size);
        activate(*viewer);
      },
      [&](const message::Foreground& /*request*/) {
        activate(*viewer);
        resume();
      }};
  std::visit(handlers, message);
}

bool SharedTerminal::take(const protocol::StreamMessage& message) {
  const protocol::StreamId stream =
      std::visit([](const auto& each) { return each.stream; }, message);
  if (stream == command_.stream(protocol::Port::keyboard)) {
    if (const auto* credit = std::get_if<message::Credit>(&message))
      key_credit_ = std::min(key_credit_ + credit->bytes, protocol::kStreamWindow);
    return true;
  }
  if (stream != command_.stream(protocol::Port::screen)) return false;
  if (const auto* data = std::get_if<message::Data>(&message)) {
    if (has_output_ended_ || output_.size() + data->bytes.size() > protocol::kStreamWindow)
      fail("a stream carried more than it had credit for");
    output_ += data->bytes;
  }
  has_output_ended_ |= std::holds_alternative<message::End>(message);
  return true;
}

void SharedTerminal::handle(const protocol::CommandEvent& event) {
  if (protocol::command_of(event) != command_.id()) return;
  command_.handle(event);
  if (command_.pid() && on_started_) std::exchange(on_started_, nullptr)();
  const auto* stopped = std::get_if<message::Stopped>(&event);
  if (stopped == nullptr) return;
  is_stopped_ = true;
  Viewer* viewer = find(active_);
  if (viewer == nullptr || !viewer->can_suspend || stopped->signal != SIGTSTP) return resume();
  // First what the command wrote as it stopped, such as leaving the alternate screen.
  show_output();
  send_output(*viewer);
  viewer->channel->send(message::Stopped{viewer->id, stopped->signal});
  active_ = 0;
}

void SharedTerminal::show_output() {
  if (output_.empty() || first_viewer_due_ || emulator_.backlog() >= protocol::kStreamWindow)
    return;
  for (Viewer& viewer : viewers_) {
    if (!is_same_size(viewer.size, size_)) fall_behind(viewer, screen::Draw::Kind::screen);
    if (viewer.queue.size() + viewer.after_picture.size() > kMaxViewerBacklog)
      fall_behind(viewer, screen::Draw::Kind::with_history);
  }
  hints_.feed(output_);
  std::string whole;
  std::string common;
  splitter_.feed(output_, [&](std::string_view token) {
    modes_.note(token);
    whole += token;
    if (!screen::is_for_one_terminal(token)) common += token;
  });
  bool is_answered = false;
  for (Viewer& viewer : viewers_) {
    if (viewer.needs) continue;
    is_answered |= viewer.id == active_;
    (viewer.awaits_picture ? viewer.after_picture : viewer.queue) +=
        viewer.id == active_ ? whole : common;
  }
  emulator_.feed(std::move(whole), !is_answered);
  guest_.send(message::Credit{command_.stream(protocol::Port::screen),
                              static_cast<uint32_t>(output_.size())});
  output_.clear();
}

void SharedTerminal::request_picture(Viewer& viewer) {
  const screen::Draw::Kind kind = std::exchange(viewer.needs, std::nullopt).value();
  std::string before;
  if (kind == screen::Draw::Kind::with_history) {
    before = screen::Modes().change_from(viewer.modes) + "\0337\x1b[r\0338\x1b[m\r\x1b[J";
    viewer.modes = {};
  }
  const std::string modes = modes_.change_from(viewer.modes);
  viewer.modes = modes_;
  viewer.awaits_picture = true;
  viewer.next_picture = Clock::now() + kPictureInterval;
  emulator_.draw({kind, viewer.size},
                 [this, id = viewer.id, before, modes](const screen::Picture& picture) {
                   Viewer* asker = find(id);
                   if (asker == nullptr) return;
                   asker->awaits_picture = false;
                   asker->queue += before + picture.lines + modes + picture.paint +
                                   std::exchange(asker->after_picture, {});
                 });
}

void SharedTerminal::send_output(Viewer& viewer) {
  send_on_credit(*viewer.channel, protocol::stream_id(viewer.id, protocol::Port::screen),
                 viewer.queue, viewer.credit);
}

void SharedTerminal::serve(Viewer& viewer) {
  send_output(viewer);
  if (viewer.needs && !viewer.awaits_picture && viewer.queue.empty() &&
      Clock::now() >= viewer.next_picture) {
    request_picture(viewer);
    send_output(viewer);
  }
  if (viewer.uncredited_keys > 0 && keys_.size() < protocol::kStreamWindow) {
    viewer.channel->send(
        message::Credit{protocol::stream_id(viewer.id, protocol::Port::keyboard),
                        static_cast<uint32_t>(std::exchange(viewer.uncredited_keys, 0))});
  }
  if (!is_shown() || viewer.needs || viewer.awaits_picture || !viewer.queue.empty() ||
      std::exchange(viewer.is_finished, true))
    return;
  viewer.channel->send(message::End{protocol::stream_id(viewer.id, protocol::Port::screen)});
  if (std::optional<message::Exited> exited = command_.exited()) {
    exited->command = viewer.id;
    viewer.channel->send(*exited);
  }
}

void SharedTerminal::send_keys() {
  if (is_over()) keys_.clear();
  send_on_credit(guest_, command_.stream(protocol::Port::keyboard), keys_, key_credit_);
}

void SharedTerminal::watch(Poller& poller) {
  if (first_viewer_due_ && (Clock::now() >= *first_viewer_due_ || !has_started()))
    first_viewer_due_.reset();
  emulator_.check_alive();
  show_output();
  send_keys();
  if (is_shown() && !viewers_due_) {
    viewers_due_ = Clock::now() + kViewerTimeout;
    emulator_.draw({screen::Draw::Kind::transcript}, [this](const screen::Picture& picture) {
      const size_t size = std::min(picture.lines.size(), kMaxTranscriptBytes);
      transcript_ =
          screen::only_text_and_colours(picture.lines.substr(picture.lines.size() - size));
    });
  }
  for (Viewer& viewer : viewers_) serve(viewer);
  emulator_.watch(poller);
}

std::optional<Clock::time_point> SharedTerminal::due() const {
  std::optional<Clock::time_point> due = earliest(first_viewer_due_, emulator_.due());
  if (viewers_due_ && Clock::now() < *viewers_due_) due = earliest(due, viewers_due_);
  for (const Viewer& viewer : viewers_) {
    if (viewer.needs && !viewer.awaits_picture && viewer.queue.empty())
      due = earliest(due, viewer.next_picture);
  }
  return due;
}

// Whether the command is over, and all of its output is with the emulator and the viewers' queues.
bool SharedTerminal::is_shown() const {
  return is_over() && output_.empty() && !first_viewer_due_ &&
         (has_output_ended_ || guest_.is_closed() || !has_started());
}

bool SharedTerminal::is_done() const {
  if (!viewers_due_ || command_.has_output_pending(streams_)) return false;
  return Clock::now() >= *viewers_due_ ||
         (transcript_ && std::ranges::all_of(viewers_, &Viewer::is_finished));
}

protocol::Outcome SharedTerminal::finish(protocol::Usage& usage) {
  command_.add_usage(usage);
  protocol::Outcome outcome = command_.outcome();
  outcome.hints = hints_.list(outcome.exit_code != 0);
  return outcome;
}

}  // namespace cordon::supervisor
