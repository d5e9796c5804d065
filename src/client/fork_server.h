// The fork server starts sandboxes and works on their stored files for a multithreaded front end,
// which cannot safely fork. Only the fork server holds the policies, so no request can widen one.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "client/live.h"
#include "protocol/fork_server_messages.h"

namespace cordon::client {

// Thrown when the fork server answers with an error.
class RequestRefused : public Error {
 public:
  using Error::Error;
};

// The front end's handle on the fork server. Thread-safe.
class ForkServer {
 public:
  ForkServer(Fd socket, const std::string& state_directory)
      : socket_(std::move(socket)),
        state_(state::StateDirectory::open_or_create(state_directory)) {}

  template <typename Kind>
  Kind::Answer ask(const Kind& fork_request) const {
    return receive<Kind>(send(fork_request));
  }
  // The two halves of `ask`, for a request that has several answers.
  [[nodiscard]] Fd send(const protocol::ForkRequest& fork_request) const;
  template <typename Kind>
  static Kind::Answer receive(FdRef socket) {
    return decoded<typename Kind::Answer>(read_answer(socket), "the fork server's reply");
  }

  [[nodiscard]] const state::StateDirectory& state() const { return state_; }
  [[nodiscard]] std::optional<state::SandboxDirectory> directory(const std::string& name) const {
    return state::SandboxDirectory::open(state_, policy::SandboxName(name));
  }
  // Returns null if `run` has ended.
  [[nodiscard]] std::unique_ptr<LiveSandbox> reach(const protocol::RunId& run,
                                                   LiveSandbox::ConnectOptions options = {}) const;

 private:
  static std::string read_answer(FdRef socket);

  Fd socket_;
  state::StateDirectory state_;
};

}  // namespace cordon::client
