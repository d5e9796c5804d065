#include "supervisor/screen_process.h"

#include <sys/socket.h>

#include <array>

#include "base/framing.h"
#include "base/overloaded.h"
#include "plan/host/facts.h"
#include "sys/debug_log.h"

namespace cordon::supervisor {
namespace {

constexpr std::chrono::seconds kEmulatorTimeout(3);
constexpr std::chrono::seconds kEmulatorRestartInterval(1);

}  // namespace

ScreenProcess::ScreenProcess(WindowSize size, std::function<void(std::string_view)> on_answer)
    : program_(plan::find_helper("cordon-screen")), size_(size), on_answer_(std::move(on_answer)) {
  start();
}

void ScreenProcess::start() {
  started_ = progressed_ = Clock::now();
  auto [own, other] = make_socket_pair();
  helper_.emplace(Argv{program_}, std::vector{other.get()});
  socket_ = std::move(own);
  outbox_ = frame_of(screen::ToEmulator(screen::NewSize{size_}));
}

void ScreenProcess::send(const screen::ToEmulator& message) {
  if (!socket_ && Clock::now() >= started_ + kEmulatorRestartInterval) {
    try {
      start();
    } catch (const Error& error) {
      debug("cordon-screen did not start: {}", error.what());
    }
  }
  if (!is_awaited()) progressed_ = Clock::now();
  if (socket_) append_frame(outbox_, message);
}

void ScreenProcess::feed(std::string output, bool is_answered) {
  send(screen::Output{std::move(output), is_answered});
}

void ScreenProcess::resize(WindowSize size) {
  size_ = size;
  send(screen::NewSize{size});
}

void ScreenProcess::draw(const screen::Draw& request, OnPicture on_picture) {
  send(request);
  socket_ ? drawing_.push_back(std::move(on_picture)) : on_picture({});
}

std::optional<Clock::time_point> ScreenProcess::due() const {
  return is_awaited() ? std::optional(progressed_ + kEmulatorTimeout) : std::nullopt;
}

void ScreenProcess::watch(Poller& poller) {
  if (!socket_) return;
  poller.watch(socket_, outbox_.empty() ? POLLIN : POLLIN | POLLOUT, [this] { transfer(); });
}

void ScreenProcess::check_alive() {
  if (const auto deadline = due(); !deadline || Clock::now() < *deadline) return;
  // It may be the supervisor that was busy.
  transfer();
  if (const auto deadline = due(); deadline && Clock::now() >= *deadline) give_up("it hangs");
}

void ScreenProcess::transfer() {
  if (!socket_) return;
  const ssize_t sent =
      ::send(socket_.get(), outbox_.data(), outbox_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  outbox_.erase(0, std::max<ssize_t>(sent, 0));
  std::array<char, 64 << 10> buffer;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return give_up("it has ended");
  if (sent > 0) progressed_ = Clock::now();
  inbox_.append(buffer.data(), std::max<ssize_t>(count, 0));
  const auto handle = decode_into<screen::FromEmulator>(
      Overloaded{[this](const screen::Answer& answer) { on_answer_(answer.keys); },
                 [this](const screen::Picture& picture) {
                   if (drawing_.empty()) fail("it sent a picture unasked");
                   progressed_ = Clock::now();
                   const OnPicture on_picture = std::move(drawing_.front());
                   drawing_.pop_front();
                   on_picture(picture);
                 }},
      "its message");
  try {
    std::string_view rest = inbox_;
    while (const auto frame = take_frame(rest, screen::kMaxEmulatorFrame, "its message"))
      handle(*frame);
    inbox_.erase(0, inbox_.size() - rest.size());
  } catch (const Error& error) {
    give_up(error.what());
  }
}

void ScreenProcess::give_up(std::string_view reason) {
  debug("gave up on cordon-screen: {}", reason);
  helper_.reset();
  socket_.close();
  outbox_.clear();
  inbox_.clear();
  for (const OnPicture& on_picture : std::exchange(drawing_, {})) on_picture({});
}

}  // namespace cordon::supervisor
