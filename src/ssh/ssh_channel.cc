#include "ssh/ssh_channel.h"

#include <libssh/server.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "plan/plan.h"
#include "protocol/ssh_work.h"
#include "state/last_view.h"

namespace cordon::ssh {
namespace {

constexpr size_t kMaxFailureBytes = 500;
// As sshd does, this runs the user's shell with the arguments that follow.
constexpr const char* kRunShell = R"([ -x "$SHELL" ] && exec "$SHELL" "$@"; exec /bin/sh "$@")";

void wait_on() {}

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// ssh_channel_close gives up if the EOF that it sends first cannot be flushed at once.
void send_close(ssh_channel channel) {
  ssh_channel_send_eof(channel);
  ssh_channel_close(channel);
}

// Their replacements are callbacks, and with those libssh cannot put off an answer.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
WindowSize requested_size(ssh_message request) {
  return {static_cast<uint16_t>(ssh_message_channel_request_pty_height(request)),
          static_cast<uint16_t>(ssh_message_channel_request_pty_width(request))};
}

std::string requested_terminal(ssh_message request) {
  return text_or_empty(ssh_message_channel_request_pty_term(request));
}
#pragma GCC diagnostic pop

}  // namespace

SshChannel::SshChannel(const Destination& destination, Message opening)
    : destination_(destination),
      opening_(std::move(opening)),
      is_forward_(ssh_message_subtype(opening_.get()) == SSH_CHANNEL_DIRECT_TCPIP) {
  if (!is_forward_) {
    accept();
    return;
  }
  start({.command = {plan::kGuestPath, protocol::kGuestDialArgument,
                     text_or_empty(ssh_message_channel_request_open_destination(opening_.get())),
                     std::to_string(
                         ssh_message_channel_request_open_destination_port(opening_.get()))},
         .directory = "/"});
}

// As with sshd, a session's command gets a hang-up, and what it has left in the background stays.
SshChannel::~SshChannel() {
  try {
    if (job_ && !is_forward_) job_->hang_up(wait_on);
  } catch (const Error&) {
    job_.reset();
  }
  if (channel_ == nullptr) return;
  ssh_remove_channel_callbacks(channel_, &callbacks_);
  send_close(channel_);
  ssh_channel_free(channel_);
}

void SshChannel::accept() {
  channel_ = ssh_message_channel_request_open_reply_accept(opening_.get());
  opening_.reset();
  if (channel_ == nullptr) fail("cannot open an ssh channel");
  callbacks_.size = sizeof callbacks_;
  callbacks_.userdata = this;
  callbacks_.channel_close_function = [](ssh_session, ssh_channel, void* self) {
    static_cast<SshChannel*>(self)->is_closed_by_client_ = true;
  };
  ssh_set_channel_callbacks(channel_, &callbacks_);
}

// Every other request is refused: variables, X11 and the agent would bring the host in.
bool SshChannel::handle(ssh_message request) {
  const int kind = ssh_message_subtype(request);
  if (kind == SSH_CHANNEL_REQUEST_WINDOW_CHANGE && terminal_) {
    terminal_ = requested_size(request);
    if (job_) job_->resize(*terminal_);
    return true;
  }
  if (job_ || outcome_) return false;
  if (kind == SSH_CHANNEL_REQUEST_PTY) {
    terminal_ = requested_size(request);
    terminal_kind_ = requested_terminal(request);
  } else if (kind == SSH_CHANNEL_REQUEST_SHELL) {
    start(
        {{"/bin/sh", "-c", kRunShell, "sh"}, terminal_ ? destination_.workdir : destination_.home});
  } else if (kind == SSH_CHANNEL_REQUEST_EXEC) {
    const std::string line = text_or_empty(ssh_message_channel_request_command(request));
    start({{"/bin/sh", "-c", kRunShell, "sh", "-c", line}, destination_.home});
  } else if (kind == SSH_CHANNEL_REQUEST_SUBSYSTEM &&
             text_or_empty(ssh_message_channel_request_subsystem(request)) == "sftp") {
    start({{plan::kGuestPath, protocol::kGuestSftpArgument}, destination_.home});
  } else {
    return false;
  }
  return true;
}

void SshChannel::start(client::Job::Request request) {
  request.has_input = true;
  request.terminal = terminal_;
  if (!terminal_kind_.empty()) request.variables = {"TERM=" + terminal_kind_};
  try {
    std::unique_ptr<client::LiveSandbox> live =
        client::LiveSandbox::reach(destination_.directory, {});
    if (!live || live->supervisor() != destination_.supervisor) fail("the sandbox has stopped");
    job_.emplace(std::move(live), request, wait_on);
  } catch (const Error& error) {
    failure_ = error.what();
    output_ = {protocol::Port::errors, fmt::format("cordon: {}\r\n", printable(failure_))};
    outcome_.emplace();
  }
}

bool SshChannel::pump() {
  if (is_closed_ || (!job_ && !outcome_)) return false;
  if (job_) std::ignore = job_->is_running();
  if (opening_) return await_connection();
  const bool has_moved = pump_input();
  return pump_output() || has_moved;
}

bool SshChannel::await_connection() {
  if (job_ && !job_->can_read()) return false;
  if (std::optional<client::Job::Output> output = job_ ? job_->read(wait_on) : std::nullopt) {
    if (output->port == protocol::Port::errors) {
      failure_ = (failure_ + output->bytes).substr(0, kMaxFailureBytes);
    } else {
      output_ = {protocol::Port::output, output->bytes.substr(sizeof protocol::kDialConnected)};
      accept();
    }
    return true;
  }
  if (job_ && job_->outcome().exit_code == protocol::kDialHasNoSockets) {
    failure_ = fmt::format(
        "the {} backend has no sockets, so it forwards no connection; choose another --backend",
        state::read_last_view(destination_.directory).value_or(state::LastView()).backend);
  }
  // libssh cannot send a reason, but ssh shows what its proxy command prints.
  const std::string line = fmt::format("cordon: {}\r\n", printable(trim(failure_)));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  ssh_message_reply_default(opening_.get());
  opening_.reset();
  is_closed_ = true;
  return true;
}

// libssh opens the client's window at every read, so the next read waits until all is delivered.
bool SshChannel::pump_input() {
  if (!job_ || has_input_ended_) return false;
  if (input_.empty()) {
    const int count = ssh_channel_poll(channel_, 0);
    if (count == 0) return false;
    if (count < 0) {
      if (!terminal_) job_->close_input();
      return has_input_ended_ = true;
    }
    input_.resize(count);
    input_.resize(std::max(ssh_channel_read_nonblocking(channel_, input_.data(), count, 0), 0));
  }
  const size_t size = std::min(input_.size(), job_->input_room());
  if (size > 0) job_->write(std::string_view(input_).substr(0, size), wait_on);
  input_.erase(0, size);
  return size > 0;
}

bool SshChannel::pump_output() {
  if (output_.bytes.empty()) {
    if (outcome_) {
      close();
    } else if (!job_->can_read()) {
      // A server may close its direction first, and the client must see that.
      if (!is_forward_ || !job_->has_closed(protocol::Port::output) ||
          std::exchange(has_sent_eof_, true))
        return false;
      ssh_channel_send_eof(channel_);
    } else if (std::optional<client::Job::Output> output = job_->read(wait_on)) {
      if (!is_forward_ || output->port == protocol::Port::output) output_ = std::move(*output);
    } else {
      outcome_ = job_->outcome();
    }
    return true;
  }
  const auto size = static_cast<uint32_t>(
      std::min<size_t>(output_.bytes.size(), ssh_channel_window_size(channel_)));
  if (size == 0) return false;
  const int written = output_.port == protocol::Port::errors
                          ? ssh_channel_write_stderr(channel_, output_.bytes.data(), size)
                          : ssh_channel_write(channel_, output_.bytes.data(), size);
  output_.bytes.erase(0, written < 0 ? std::string::npos : written);
  return written != 0;
}

void SshChannel::close() {
  is_closed_ = true;
  if (!is_forward_) ssh_channel_request_send_exit_status(channel_, outcome_.value().exit_code);
  send_close(channel_);
  job_.reset();
}

void SshChannel::watch(Poller& poller) {
  if (job_ && !is_closed_) poller.watch(job_->socket(), POLLIN, [] {});
}

}  // namespace cordon::ssh
