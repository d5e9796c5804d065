#include "ssh/connection.h"

#include <libssh/server.h>

#include <algorithm>
#include <list>

#include "ssh/ssh_channel.h"

namespace cordon::ssh {
namespace {

using Session = std::unique_ptr<ssh_session_struct, void (*)(ssh_session)>;

Session accept_client(Fd socket, Key host_key) {
  const std::unique_ptr<ssh_bind_struct, void (*)(ssh_bind)> bind(ssh_bind_new(), ssh_bind_free);
  Session session(ssh_new(), ssh_free);
  if (!bind || !session) throw std::bad_alloc();
  const bool reads_configuration = false;
  if (ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_PROCESS_CONFIG, &reads_configuration) < 0 ||
      ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_IMPORT_KEY, host_key.release()) < 0 ||
      ssh_bind_accept_fd(bind.get(), session.get(), socket.release()) != SSH_OK)
    fail("cannot set up the ssh server: {}", ssh_get_error(bind.get()));
  if (ssh_handle_key_exchange(session.get()) != SSH_OK)
    fail("the ssh key exchange failed: {}", ssh_get_error(session.get()));
  ssh_set_blocking(session.get(), 0);
  return session;
}

class Connection {
 public:
  Connection(Session session, Destination destination)
      : session_(std::move(session)), destination_(std::move(destination)) {
    ssh_set_counters(session_.get(), &traffic_, nullptr);
  }

  void serve(FdRef sandbox) {
    bool has_stopped = false;
    while ((ssh_get_status(session_.get()) & (SSH_CLOSED | SSH_CLOSED_ERROR)) == 0) {
      if (step()) continue;
      if (has_stopped) {
        ssh_blocking_flush(session_.get(), 1000);
        fail("the sandbox {} has stopped", destination_.directory.name().text());
      }
      Poller poller;
      const bool is_writing = (ssh_get_poll_flags(session_.get()) & SSH_WRITE_PENDING) != 0;
      poller.watch(ssh_get_fd(session_.get()), is_writing ? POLLIN | POLLOUT : POLLIN, [] {});
      poller.watch(sandbox, POLLIN, [&] { has_stopped = true; });
      for (SshChannel& channel : channels_) channel.watch(poller);
      if (ssh_get_fd(session_.get()) >= 0) poller.wait();
    }
  }

 private:
  // Any call of libssh may take in packets, so there is nothing to do only if none has come.
  bool step() {
    const uint64_t received = traffic_.in_bytes;
    bool has_moved = false;
    while (Message message{ssh_message_get(session_.get()), ssh_message_free})
      handle(std::move(message));
    // One at a time, as freeing one may queue a request about another.
    if (const auto finished = std::ranges::find_if(channels_, &SshChannel::is_finished);
        finished != channels_.end()) {
      channels_.erase(finished);
      return true;
    }
    for (SshChannel& channel : channels_) has_moved |= channel.pump();
    return has_moved || traffic_.in_bytes != received;
  }

  // The default reply refuses, as it does every kind of forwarding from the sandbox to the host.
  void handle(Message message) {
    const int type = ssh_message_type(message.get());
    const int subtype = ssh_message_subtype(message.get());
    if (type == SSH_REQUEST_AUTH) {
      ssh_message_auth_reply_success(message.get(), 0);
    } else if (type == SSH_REQUEST_CHANNEL_OPEN &&
               (subtype == SSH_CHANNEL_SESSION || subtype == SSH_CHANNEL_DIRECT_TCPIP)) {
      channels_.emplace_back(destination_, std::move(message));
    } else if (type == SSH_REQUEST_CHANNEL && handle_for_channel(message.get())) {
      ssh_message_channel_request_reply_success(message.get());
    } else {
      ssh_message_reply_default(message.get());
    }
  }

  bool handle_for_channel(ssh_message request) {
    const auto found = std::ranges::find_if(channels_, [request](const SshChannel& each) {
      return each.is(ssh_message_channel_request_channel(request));
    });
    return found != channels_.end() && found->handle(request);
  }

  ssh_counter_struct traffic_{};
  Session session_;
  Destination destination_;
  std::list<SshChannel> channels_;
};

}  // namespace

void serve_connection(Fd socket, Key host_key, const state::SandboxDirectory& directory) {
  const std::unique_ptr<client::LiveSandbox> live = client::LiveSandbox::reach(directory, {});
  if (!live || live->is_for_copy())
    fail(
        "the sandbox {0} is not running; start its agent, or run `cordon create --name {0}` in {1}",
        directory.name().text(), directory.workspace());
  Destination destination{directory, live->supervisor(), live->places().home, live->workdir("")};
  Connection(accept_client(std::move(socket), std::move(host_key)), std::move(destination))
      .serve(live->socket());
}

}  // namespace cordon::ssh
