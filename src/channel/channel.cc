#include "channel/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "channel/frame.h"
#include "sys/error.h"

namespace cordon {
namespace {

constexpr size_t kMostDescriptors = 64;
constexpr size_t kLargestRead = 128 << 10;

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

}  // namespace

Channel::Channel(Fd socket, Side side, Handler handler)
    : socket_(std::move(socket)), side_(side), handler_(std::move(handler)) {
  send(message::Hello{});
}

// Descriptors travel with the next bytes that leave, so they never arrive after their message.
void Channel::send(const Message& message, std::vector<Fd> descriptors) {
  if (closed_) return;
  append_frame(outbox_, message);
  std::ranges::move(descriptors, std::back_inserter(leaving_));
  if (leaving_.size() > kMostDescriptors) fail("too many descriptors wait on the channel");
}

void Channel::flush() {
  if (outbox_.empty()) return;
  iovec data{outbox_.data(), outbox_.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (!leaving_.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(leaving_.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {CMSG_LEN(leaving_.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    for (size_t index = 0; index < leaving_.size(); ++index) {
      const int number = leaving_[index].get();
      std::memcpy(CMSG_DATA(rights) + index * sizeof number, &number, sizeof number);
    }
  }
  const ssize_t sent = sendmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) fail_errno("write to the channel");
  // If the peer has gone, what it said before that is still there to be read.
  outbox_.erase(0, sent < 0 ? outbox_.size() : sent);
  leaving_.clear();
}

void Channel::watch(Poller& poller) {
  if (closed_) return;
  flush();
  // A peer that talks and never listens must not make the replies pile up.
  if (outbox_.size() > 2 * kLargestFrame) fail("the other end of the channel has stopped reading");
  poller.watch(socket_, outbox_.empty() ? POLLIN : POLLIN | POLLOUT, [this] { receive(); });
}

Fd Channel::take_descriptor() {
  if (arrived_.empty()) fail("a descriptor is missing from a message on the channel");
  Fd fd = std::move(arrived_.front());
  arrived_.pop_front();
  return fd;
}

void Channel::receive() {
  iovec data{buffer_.data(), buffer_.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (side_ == Side::guest) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
  }
  const ssize_t count = recvmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0 && errno != ECONNRESET) fail_errno("read from the channel");
  if (count <= 0) {
    closed_ = true;
    outbox_.clear();
    return;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr) {
    for (size_t offset = 0; offset < rights->cmsg_len - CMSG_LEN(0); offset += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + offset, sizeof number);
      arrived_.emplace_back(number);
    }
  }

  inbox_.append(buffer_.data(), count);
  if (static_cast<size_t>(count) == buffer_.size()) buffer_.resize(kLargestRead);
  std::string_view unread = inbox_;
  const size_t largest = side_ == Side::guest ? kLargestFrame : kLargestGuestFrame;
  while (std::optional<Message> message = take_frame(unread, largest)) deliver(*message);
  inbox_.erase(0, inbox_.size() - unread.size());
}

void Channel::deliver(Message& message) {
  if (greeted_) return handler_(message);
  const auto* hello = std::get_if<message::Hello>(&message);
  if (hello == nullptr || hello->version != kChannelVersion) {
    fail("cordon and cordon-guest come from different versions; install them together");
  }
  greeted_ = true;
}

}  // namespace cordon
