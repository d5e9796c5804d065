// The supervisor's end of cordon-screen. If that crashes or hangs, a new one starts with an empty
// screen, and nothing else is affected.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "screen/emulator_messages.h"
#include "sys/helper.h"
#include "sys/poller.h"

namespace cordon::supervisor {

class ScreenProcess {
 public:
  using OnPicture = std::function<void(const screen::Picture& picture)>;

  // `on_answer` gets the emulator's answers to queries.
  ScreenProcess(WindowSize size, std::function<void(std::string_view keys)> on_answer);

  void feed(std::string output, bool is_answered);
  void resize(WindowSize size);
  // The picture shows all that was fed before. It is empty if the emulator has failed.
  void draw(const screen::Draw& request, OnPicture on_picture);

  // Gives up on an emulator that has made no progress until `due`.
  void check_alive();
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const;
  [[nodiscard]] size_t backlog() const { return outbox_.size(); }

 private:
  void start();
  void send(const screen::ToEmulator& message);
  void transfer();
  void give_up(std::string_view reason);
  [[nodiscard]] bool is_awaited() const { return !outbox_.empty() || !drawing_.empty(); }

  std::string program_;
  WindowSize size_;
  std::function<void(std::string_view keys)> on_answer_;
  std::optional<Helper> helper_;
  Fd socket_;
  std::string outbox_;
  std::string inbox_;
  std::deque<OnPicture> drawing_;
  Clock::time_point started_;
  Clock::time_point progressed_;
};

}  // namespace cordon::supervisor
