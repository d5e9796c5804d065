#include "remote/remote_connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/codec.h"

namespace cordon::remote {
namespace {

constexpr std::chrono::seconds kHeartbeatInterval(3);
constexpr size_t kMaxRead = 64 << 10;
// More than the guest's streams can have in flight, so a suspended supervisor never stalls a fetch.
constexpr size_t kMaxPending = 8 << 20;

}  // namespace

RemoteConnection::RemoteConnection(Fd input, Fd output, size_t max_message, Handler handler)
    : input_(std::move(input)),
      output_(std::move(output)),
      max_message_(max_message),
      handler_(std::move(handler)) {
  set_nonblocking(input_);
  set_nonblocking(output_);
}

void RemoteConnection::attach(remote_message::MuxStream stream, Fd socket) {
  set_nonblocking(socket);
  streams_.at(static_cast<size_t>(stream)).socket = std::move(socket);
}

bool RemoteConnection::is_open(remote_message::MuxStream stream) const {
  return !streams_.at(static_cast<size_t>(stream)).has_ended;
}

bool RemoteConnection::is_drained(remote_message::MuxStream stream) const {
  return !is_open(stream) && streams_.at(static_cast<size_t>(stream)).pending.empty();
}

void RemoteConnection::wait(Poller& poller, std::optional<Clock::time_point> deadline) {
  const bool is_listening = std::ranges::all_of(
      streams_, [](const StreamState& stream) { return stream.pending.size() < kMaxPending; });
  if (Clock::now() >= next_heartbeat_) heartbeat(is_listening);
  write_out();
  for (const remote_message::MuxStream name :
       {remote_message::MuxStream::channel, remote_message::MuxStream::files}) {
    StreamState& stream = streams_.at(static_cast<size_t>(name));
    if (!stream.socket) continue;
    write_stream(stream);
    if (!stream.pending.empty()) {
      poller.watch(stream.socket, POLLOUT, [] {});
    } else if (stream.has_ended) {
      stream.socket.close();
    }
    // File data gets less of the outbox, so that keystrokes do not queue behind it.
    const size_t room = name == remote_message::MuxStream::files ? kMaxRead : 4 * kMaxRead;
    if (!stream.has_ended && outbox_.size() < room)
      poller.watch(stream.socket, POLLIN, [this, name] { read_stream(name); });
  }
  if (!outbox_.empty()) poller.watch(output_, POLLOUT, [] {});
  if (input_ && is_listening) poller.watch(input_, POLLIN, [this] { read_in(); });
  poller.wait(earliest(deadline, next_heartbeat_));
}

// The timeout counts missed heartbeats, not elapsed time, as this machine may have been suspended.
void RemoteConnection::heartbeat(bool is_listening) {
  next_heartbeat_ = Clock::now() + kHeartbeatInterval;
  if (outbox_.empty()) send(remote_message::Heartbeat());
  if (!input_ || !is_listening || ++missed_heartbeats_ <= kHeartbeatTimeout / kHeartbeatInterval)
    return;
  has_timed_out_ = true;
  disconnect();
}

void RemoteConnection::write_out() {
  if (outbox_.empty()) return;
  const ssize_t count = write(output_.get(), outbox_.data(), outbox_.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  // Keep the input open: what the peer sent before it disconnected can still be read.
  if (count < 0) output_.close();
  sent_bytes_ += std::max<ssize_t>(count, 0);
  outbox_.erase(0, count < 0 ? outbox_.size() : count);
}

void RemoteConnection::read_in() {
  std::array<char, 2 * kMaxRead> buffer;
  const ssize_t count = read(input_.get(), buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return disconnect();
  missed_heartbeats_ = 0;
  received_bytes_ += count;
  inbox_.append(buffer.data(), count);
  std::string_view unread = inbox_;
  while (const auto frame = take_frame(unread, max_message_, kSubject)) {
    if (frame->starts_with(encoded(remote_message::Bytes::kTag))) {
      take(decoded<remote_message::Bytes>(frame->substr(1), kSubject));
    } else if (frame != encoded(remote_message::Heartbeat::kTag)) {
      handler_(*frame);
    }
  }
  inbox_.erase(0, inbox_.size() - unread.size());
}

void RemoteConnection::take(const remote_message::Bytes& bytes) {
  StreamState& stream = streams_.at(static_cast<size_t>(bytes.stream));
  if (stream.has_ended) return;
  stream.has_ended = bytes.bytes.empty();
  stream.taken += bytes.bytes.size();
  stream.pending += bytes.bytes;
}

void RemoteConnection::read_stream(remote_message::MuxStream stream) {
  StreamState& end = streams_.at(static_cast<size_t>(stream));
  std::array<char, kMaxRead> buffer;
  const ssize_t count = read(end.socket.get(), buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (stream == remote_message::MuxStream::channel && before_channel_data_) before_channel_data_();
  send(remote_message::Bytes{stream, std::string(buffer.data(), std::max<ssize_t>(count, 0))});
  if (count <= 0) end = {.has_ended = true};
}

void RemoteConnection::write_stream(StreamState& stream) {
  if (stream.pending.empty()) return;
  const ssize_t count =
      ::send(stream.socket.get(), stream.pending.data(), stream.pending.size(), MSG_NOSIGNAL);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  stream.pending.erase(0, count < 0 ? stream.pending.size() : count);
}

void RemoteConnection::disconnect() {
  input_.close();
  output_.close();
  outbox_.clear();
  for (StreamState& stream : streams_) stream.has_ended = true;
}

}  // namespace cordon::remote
