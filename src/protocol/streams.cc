#include "protocol/streams.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "sys/files.h"

namespace cordon::protocol {

void Streams::send_from(StreamId id, Source source) {
  outgoing_.insert_or_assign(id, Outgoing{std::move(source)});
}

void Streams::receive_into(StreamId id, Sink sink) {
  // A descriptor that is shared with the caller's shell must stay blocking. Writing at most
  // PIPE_BUF bytes after each poll keeps such a terminal or FIFO from blocking the event loop.
  const mode_t mode = stat_of(sink.fd).st_mode;
  const bool may_block =
      !S_ISREG(mode) && !S_ISSOCK(mode) && (fcntl(sink.fd.get(), F_GETFL) & O_NONBLOCK) == 0;
  incoming_.insert_or_assign(
      id, Incoming{std::move(sink), may_block ? PIPE_BUF : kStreamWindow, S_ISSOCK(mode)});
}

void Streams::pause(StreamId id, bool paused) {
  if (const auto found = outgoing_.find(id); found != outgoing_.end())
    found->second.paused = paused;
}

void Streams::send_instead(StreamId id, std::string bytes) {
  const auto found = outgoing_.find(id);
  if (found == outgoing_.end()) return;
  found->second.is_intercepted = false;
  bytes.resize(std::min(bytes.size(), found->second.credit));
  found->second.credit -= bytes.size();
  channel_.send(message::Data{id, std::move(bytes)});
}

void Streams::drain(StreamId id) {
  if (const auto found = outgoing_.find(id); found != outgoing_.end())
    found->second.draining = true;
}

void Streams::deliver_now(StreamId id) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  while (incoming_.contains(id) && !incoming_.at(id).pending.empty()) {
    Poller poller;
    poller.watch(incoming_.at(id).sink.fd, POLLOUT, [&] { write_sink(id); });
    if (!poller.wait(deadline)) return;
  }
}

void Streams::send_now(StreamId id) {
  for (size_t before = 0; outgoing_.contains(id) && outgoing_.at(id).credit != before;) {
    before = outgoing_.at(id).credit;
    read_source(id);
  }
}

void Streams::drop(StreamId id) {
  if (incoming_.contains(id)) close_sink(id, EPIPE);
}

// A message for an unknown stream was in flight when the stream's End or Refuse was sent, and is
// ignored.
void Streams::handle(const StreamMessage& message) {
  std::visit([this](const auto& alternative) { accept(alternative); }, message);
}

void Streams::accept(const message::Credit& credit) {
  const auto found = outgoing_.find(credit.stream);
  if (found == outgoing_.end()) return;
  found->second.credit += credit.bytes;
  if (found->second.credit > kStreamWindow) fail("a stream was given credit that it never used");
}

void Streams::accept(const message::End& end) {
  const auto found = incoming_.find(end.stream);
  if (found == incoming_.end()) return;
  found->second.ended = true;
  if (found->second.pending.empty()) close_sink(end.stream, 0);
}

void Streams::accept(const message::Refuse& refusal) { outgoing_.erase(refusal.stream); }

void Streams::accept(const message::Data& data) {
  const auto found = incoming_.find(data.stream);
  if (found == incoming_.end()) return;
  Incoming& stream = found->second;
  if (stream.ended || stream.pending.size() + data.bytes.size() > kStreamWindow) {
    fail("a stream carried more than it had credit for");
  }
  if (stream.sink.on_data) stream.sink.on_data(data.bytes);
  stream.pending += data.bytes;
}

void Streams::watch(Poller& poller) {
  for (auto next = outgoing_.begin(); next != outgoing_.end();) {
    const StreamId id = next->first;
    const Outgoing& stream = next++->second;
    if (stream.draining) {
      while (outgoing_.contains(id) && stream.credit > 0 && has_room()) read_source(id);
    } else if (stream.credit > 0 && !stream.paused && !stream.is_intercepted &&
               !channel_.is_closed() && has_room()) {
      poller.watch(stream.source.fd, POLLIN, [this, id] {
        if (has_room()) read_source(id);
      });
    }
  }
  for (auto next = incoming_.begin(); next != incoming_.end();) {
    const StreamId id = next->first;
    const Incoming& stream = next++->second;
    if (!stream.pending.empty()) {
      poller.watch(stream.sink.fd, POLLOUT, [this, id] { write_sink(id); });
    } else if (channel_.is_closed()) {
      close_sink(id, ECONNRESET);
    }
  }
}

// The windows of many streams add up to more than the channel may buffer. A stream that finds no
// room tries again once the channel's backlog has shrunk.
bool Streams::has_room() {
  if (channel_.backlog() >= kBusyBacklog) channel_.flush();
  return channel_.backlog() < kBusyBacklog;
}

void Streams::read_source(StreamId id) {
  const auto found = outgoing_.find(id);
  if (found == outgoing_.end() || found->second.paused || found->second.credit == 0) return;
  Outgoing& stream = found->second;
  std::array<char, 64 << 10> buffer;
  const ssize_t count = retry([&] {
    return read(stream.source.fd.get(), buffer.data(), std::min(buffer.size(), stream.credit));
  });
  if (count < 0 && errno == EAGAIN && !stream.draining) return;
  if (count <= 0) {
    outgoing_.erase(found);
    return channel_.send(message::End{id});
  }
  const std::string_view bytes(buffer.data(), count);
  stream.is_intercepted = stream.source.intercept && stream.source.intercept(bytes);
  if (stream.is_intercepted) return;
  stream.credit -= count;
  if (stream.source.on_data) stream.source.on_data(bytes);
  channel_.send(message::Data{id, std::string(bytes)});
}

void Streams::write_sink(StreamId id) {
  const auto found = incoming_.find(id);
  if (found == incoming_.end() || found->second.pending.empty()) return;
  Incoming& stream = found->second;
  const int fd = stream.sink.fd.get();
  const size_t size = std::min(stream.pending.size(), stream.max_write);
  const ssize_t count = stream.is_socket ? send(fd, stream.pending.data(), size, MSG_DONTWAIT)
                                         : write(fd, stream.pending.data(), size);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0) return close_sink(id, errno);
  stream.pending.erase(0, count);
  stream.written += count;
  if (!stream.ended) {
    channel_.send(message::Credit{id, static_cast<uint32_t>(count)});
  } else if (stream.pending.empty()) {
    close_sink(id, 0);
  }
}

void Streams::close_sink(StreamId id, int error) {
  const auto node = incoming_.extract(id);
  if (error != 0 && !channel_.is_closed()) channel_.send(message::Refuse{id});
  const Incoming& stream = node.mapped();
  if (stream.sink.on_end) stream.sink.on_end(error, stream.written);
}

}  // namespace cordon::protocol
