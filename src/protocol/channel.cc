#include "protocol/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace cordon::protocol {
namespace {

constexpr size_t kMaxDescriptors = 64;
constexpr size_t kMaxReadSize = 128 << 10;

struct Rights {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

}  // namespace

Channel::Channel(Fd socket, Peer peer, Handler handler)
    : socket_(std::move(socket)), peer_(peer), handler_(std::move(handler)) {
  if (peer_ != Peer::supervisor) send(message::Hello{});
}

// Descriptors travel with the next bytes that leave, so they never arrive after their message.
void Channel::queue_descriptors(std::vector<Fd> descriptors) {
  std::ranges::move(descriptors, std::back_inserter(outgoing_fds_));
}

void Channel::flush() {
  while (!outbox_.empty() && send_some()) {
  }
}

// Whether the descriptor is a serial device and not a socket. The first socket call reveals that by
// failing with ENOTSOCK.
bool Channel::is_device(ssize_t result) {
  if (result < 0 && errno == ENOTSOCK) {
    set_nonblocking(socket_);
    is_device_ = true;
  }
  return is_device_;
}

// Returns whether the socket may have room for more.
bool Channel::send_some() {
  const size_t count = std::min(outgoing_fds_.size(), kMaxDescriptors);
  iovec data{outbox_.data(), count < outgoing_fds_.size() ? 1 : outbox_.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Rights control;
  if (count > 0) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(count * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    for (size_t index = 0; index < count; ++index) {
      const int number = outgoing_fds_[index].get();
      std::memcpy(CMSG_DATA(rights) + index * sizeof number, &number, sizeof number);
    }
  }
  ssize_t sent = is_device_ ? 0 : sendmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (is_device(sent)) sent = write(socket_.get(), data.iov_base, data.iov_len);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) fail_errno("write to the channel");
  // If the peer has gone, drop the output but stay open: its last messages can still be read.
  outbox_.erase(0, sent < 0 ? outbox_.size() : sent);
  outgoing_fds_.erase(
      outgoing_fds_.begin(),
      sent < 0 ? outgoing_fds_.end() : outgoing_fds_.begin() + static_cast<ptrdiff_t>(count));
  return static_cast<size_t>(sent) == data.iov_len;
}

void Channel::watch(Poller& poller, const std::function<bool()>& may_read) {
  if (closed_) return;
  flush();
  // A peer that sends and never reads must not make the replies pile up.
  if (outbox_.size() > 2 * kMaxFrameSize) {
    if (peer_ == Peer::client) return close();
    fail("the other end of the channel has stopped reading");
  }
  poller.watch(socket_, outbox_.empty() ? POLLIN : POLLIN | POLLOUT, [this, may_read] {
    try {
      if (!closed_ && (!may_read || may_read())) receive();
    } catch (const Error&) {
      if (peer_ != Peer::client) throw;
      close();
    }
  });
}

void Channel::close() {
  closed_ = true;
  outbox_.clear();
  outgoing_fds_.clear();
}

Fd Channel::take_descriptor() {
  if (received_fds_.empty()) fail("a descriptor is missing from a message on the channel");
  Fd fd = std::move(received_fds_.front());
  received_fds_.pop_front();
  return fd;
}

void Channel::receive() {
  iovec data{buffer_.data(), buffer_.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Rights control;
  if (peer_ != Peer::hostile) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
  }
  ssize_t count = is_device_ ? 0 : recvmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (is_device(count)) {
    header.msg_controllen = 0;
    count = read(socket_.get(), data.iov_base, data.iov_len);
  }
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0 && errno != ECONNRESET) fail_errno("read from the channel");
  if (count <= 0) return close();
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr) {
    for (size_t offset = 0; offset < rights->cmsg_len - CMSG_LEN(0); offset += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + offset, sizeof number);
      received_fds_.emplace_back(number);
    }
  }
  // MSG_CTRUNC means that descriptors were dropped, so later ones would go to the wrong commands.
  if (peer_ != Peer::hostile && (header.msg_flags & MSG_CTRUNC) != 0)
    fail("cannot receive descriptors on the channel: too many open files");

  inbox_.append(buffer_.data(), count);
  if (static_cast<size_t>(count) == buffer_.size()) buffer_.resize(kMaxReadSize);
  std::string_view unread = inbox_;
  const size_t max_size = peer_ != Peer::hostile ? kMaxFrameSize : kMaxGuestFrameSize;
  while (const auto frame = take_frame(unread, max_size, kChannelSubject)) deliver(*frame);
  inbox_.erase(0, inbox_.size() - unread.size());
}

void Channel::deliver(std::string_view frame) {
  if (frame == encoded(message::Goodbye::kTag)) return close();
  if (greeted_) return handler_(frame);
  std::optional<message::Hello> hello;
  if (frame.starts_with(encoded(message::Hello::kTag)))
    hello = decoded<message::Hello>(frame.substr(1), kChannelSubject);
  if (hello && peer_ == Peer::supervisor) {
    version_ = hello->version;
    send(*hello);
  }
  if (!hello || hello->version != version_) {
    fail(
        "two of Cordon's programs come from different versions; install them together, and start "
        "the sandbox again");
  }
  greeted_ = true;
}

}  // namespace cordon::protocol
