// The control server: a live sandbox's Unix socket, and the `cordon` commands that connect to it.
#pragma once

#include <chrono>
#include <list>
#include <optional>

#include "supervisor/commands.h"
#include "supervisor/follower.h"
#include "supervisor/network.h"
#include "supervisor/shared_terminal.h"

namespace cordon::supervisor {

class ControlServer {
 public:
  // `welcome` must be complete except for its command id.
  ControlServer(FdRef directory, reply::Welcome welcome, reply::Places places,
                protocol::Channel& guest, Commands& commands, Network& network, Follower& follower);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  // Stops accepting new clients.
  void close();
  // Lets clients attach to `terminal`.
  void share(SharedTerminal& terminal) { terminal_ = &terminal; }

  // `freeze` is called with true once the guest has answered a holder's pause, and with false
  // after.
  void also_pause_with(std::function<void(bool)> freeze) { freeze_ = std::move(freeze); }

  void wait_in_pool(std::function<void()> on_taken) { on_taken_ = std::move(on_taken); }

  void watch(Poller& poller);
  // Forwards a message from the guest if it is meant for a client, and returns whether it was.
  bool route(const auto& message) {
    protocol::Channel* client = client_running(protocol::command_of(message));
    if (client != nullptr) client->send(message);
    return client != nullptr;
  }
  // Answers the clients that have asked for the sandbox's usage.
  void deliver(const message::Measured& usage);

  // These send to every client that has started a command.
  void broadcast(const protocol::Reply& reply);
  void broadcast_once(const protocol::Incident& incident);

  // The shortest grace period among the stop requests since the last call, if there were any.
  std::optional<std::chrono::milliseconds> take_stop() { return std::exchange(stop_, {}); }
  // Whether a user has joined the shared terminal, or opened one, since the last call.
  bool take_attach() { return std::exchange(has_attached_, false); }
  [[nodiscard]] bool has_stop() const { return stop_.has_value(); }
  [[nodiscard]] bool has_clients() const { return !clients_.empty(); }
  [[nodiscard]] bool had_client() const { return welcome_.command != 0; }
  [[nodiscard]] bool has_commands() const;
  [[nodiscard]] bool is_flushed() const;
  // The connections of the clients that wait for the sandbox to stop.
  std::vector<Fd> take_waiting() { return std::move(waiting_); }
  [[nodiscard]] std::optional<control_request::Retire> retirement() const { return retirement_; }

 private:
  struct ControlClient {
    protocol::CommandId command = 0;
    std::optional<protocol::Channel> channel;
    bool has_spawned = false;
    bool is_viewer = false;  // its command is the shared terminal
    bool is_tied = false;
    uint64_t awaited_measurement = 0;  // its number; 0 for none
    bool wants_status = false;         // the usage goes out in a Status
    bool is_holder = false;
    bool has_paused = false;
    Incidents sent_incidents;
  };

  void accept_client();
  void update_hold();
  protocol::Channel* client_running(std::optional<protocol::CommandId> command);
  static void check_owns(const ControlClient& client, std::optional<protocol::CommandId> command);
  void handle(ControlClient& client, const message::Control& control);
  void handle(ControlClient& client, message::Spawn request);
  // The messages about a client's running command go to the guest as they are.
  using ForGuest = SharedTerminal::FromViewer;
  void handle(ControlClient& client, const ForGuest& message);
  static void refuse_command(ControlClient& client, const std::string& reason);
  void attach(ControlClient& client, const control_request::Attach& request);
  void perform(ControlClient& client, const protocol::ControlRequest& request);
  void measure(ControlClient& client);
  [[nodiscard]] reply::Status status(message::Measured usage) const;

  FdRef directory_;
  reply::Welcome welcome_;
  reply::Places places_;
  protocol::Channel& guest_;
  Commands& commands_;
  Network& network_;
  Follower& follower_;
  SharedTerminal* terminal_ = nullptr;
  bool is_frozen_by_request_ = false;
  bool is_frozen_ = false;
  std::function<void(bool)> freeze_;
  std::function<void()> on_taken_;  // set while the sandbox waits in a pool
  std::optional<control_request::Retire> retirement_;
  bool has_attached_ = false;
  Fd listener_;
  int64_t started_;
  uint64_t measurements_asked_ = 0;
  uint64_t measurements_answered_ = 0;
  bool is_out_of_descriptors_ = false;
  std::list<ControlClient> clients_;
  std::optional<std::chrono::milliseconds> stop_;
  std::vector<Fd> waiting_;
};

}  // namespace cordon::supervisor
