// A main command's terminal that belongs to the supervisor, and that control clients attach to.
//
// To a viewer it looks like a command of its own, with a keyboard and a screen stream. The viewer
// that last attached, typed or resized is the active one: the terminal has its size, and only it
// gets the command's queries. Without one, the emulator answers them. A viewer of another size, or
// one that has fallen behind, gets pictures in place of the output, so none can block the command.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "protocol/command_client.h"
#include "protocol/control.h"
#include "screen/modes.h"
#include "screen/sequences.h"
#include "supervisor/hints.h"
#include "supervisor/main_command.h"
#include "supervisor/screen_process.h"

namespace cordon::supervisor {

class SharedTerminal : public MainCommand {
 public:
  struct Options {
    TerminalModes modes;
    WindowSize size;
    // The first output waits for the caller to attach, so that its terminal gets all of it.
    bool awaits_viewer = false;
    std::function<void()> on_started;
  };
  using FromViewer = std::variant<message::Data, message::Credit, message::End, message::Refuse,
                                  message::Signal, message::Resize, message::Foreground>;

  // Wires `request` to the terminal.
  SharedTerminal(protocol::Channel& guest, protocol::Streams& streams, message::Spawn& request,
                 const Options& options);

  // `channel` must last until `detach`.
  void attach(protocol::CommandId id, protocol::Channel& channel,
              const control_request::Attach& request);
  void detach(protocol::CommandId id);
  void handle(protocol::CommandId id, const FromViewer& message);
  // Returns whether the guest's message was about this terminal.
  bool take(const protocol::StreamMessage& message);
  [[nodiscard]] std::optional<Clock::time_point> due() const;
  // The last output, once the command is done.
  [[nodiscard]] std::string transcript() const { return transcript_.value_or(""); }

  void handle(const protocol::CommandEvent& event) override;
  void watch(Poller& poller) override;
  [[nodiscard]] bool has_started() const override { return !command_.has_failed_to_start(); }
  [[nodiscard]] bool has_ended() const override { return command_.has_ended(); }
  [[nodiscard]] bool is_over() const override { return has_ended() || guest_.is_closed(); }
  [[nodiscard]] bool is_done() const override;
  [[nodiscard]] bool is_interrupted() const override { return command_.was_killed(); }
  protocol::Outcome finish(protocol::Usage& usage) override;

 private:
  struct Viewer {
    protocol::CommandId id = 0;
    protocol::Channel* channel = nullptr;
    WindowSize size;
    bool can_suspend = false;
    std::optional<screen::Draw::Kind> needs;  // if set, it has missed output
    screen::Modes modes;                      // its terminal's, while it `needs` a picture
    bool awaits_picture = false;
    Clock::time_point next_picture;
    std::string queue;
    std::string after_picture;
    size_t credit = protocol::kStreamWindow;
    size_t uncredited_keys = 0;
    bool is_finished = false;
  };

  Viewer* find(protocol::CommandId id);
  void activate(Viewer& viewer);
  void fall_behind(Viewer& viewer, screen::Draw::Kind needs);
  void resume();
  void show_output();
  void request_picture(Viewer& viewer);
  void serve(Viewer& viewer);
  void send_output(Viewer& viewer);
  void send_keys();
  [[nodiscard]] bool is_shown() const;

  protocol::Channel& guest_;
  protocol::Streams& streams_;
  protocol::CommandClient command_;
  WindowSize size_;
  std::function<void()> on_started_;
  std::optional<Clock::time_point> first_viewer_due_;
  ScreenProcess emulator_;
  screen::Splitter splitter_;
  screen::Modes modes_;
  Hints hints_;
  std::list<Viewer> viewers_;
  protocol::CommandId active_ = 0;
  bool is_stopped_ = false;

  std::string output_;  // received, and not yet shown
  bool has_output_ended_ = false;
  std::string keys_;
  size_t key_credit_ = protocol::kStreamWindow;
  std::optional<Clock::time_point> viewers_due_;  // set once all output is shown
  std::optional<std::string> transcript_;
};

}  // namespace cordon::supervisor
