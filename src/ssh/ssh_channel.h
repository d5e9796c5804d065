// One channel of an ssh connection, and the command in the sandbox that serves it: a shell, the
// SFTP server, or the guest program dialling for a forwarded connection.
#pragma once

#include <libssh/callbacks.h>
#include <libssh/libssh.h>

#include <memory>
#include <optional>
#include <string>

#include "client/job.h"

namespace cordon::ssh {

using Message = std::unique_ptr<ssh_message_struct, void (*)(ssh_message)>;

struct Destination {
  const state::SandboxDirectory& directory;
  uint32_t supervisor;  // a later run of the sandbox may have another policy
  std::string home;
  std::string workdir;
};

class SshChannel {
 public:
  // Answers the request to open the channel; for a forwarded connection, once that is made.
  SshChannel(const Destination& destination, Message opening);
  SshChannel(const SshChannel&) = delete;
  SshChannel& operator=(const SshChannel&) = delete;
  ~SshChannel();

  [[nodiscard]] bool is(ssh_channel channel) const { return channel == channel_; }
  // Returns false to refuse.
  bool handle(ssh_message request);
  // Moves what can be moved without waiting, and returns whether there was any.
  bool pump();
  void watch(Poller& poller);
  // Whether the client can send no more requests about it.
  [[nodiscard]] bool is_finished() const {
    return is_closed_by_client_ || (!channel_ && !opening_);
  }

 private:
  void accept();
  void start(client::Job::Request request);
  bool await_connection();
  bool pump_input();
  bool pump_output();
  void close();

  const Destination& destination_;
  Message opening_;
  ssh_channel channel_ = nullptr;
  ssh_channel_callbacks_struct callbacks_{};
  bool is_forward_;
  std::optional<WindowSize> terminal_;
  std::string terminal_kind_;
  std::optional<client::Job> job_;
  std::optional<protocol::Outcome> outcome_;  // set once all output has been read
  std::string input_;
  client::Job::Output output_;
  std::string failure_;  // why a forwarded connection was not made
  bool has_input_ended_ = false;
  bool has_sent_eof_ = false;
  bool is_closed_ = false;
  bool is_closed_by_client_ = false;
};

}  // namespace cordon::ssh
