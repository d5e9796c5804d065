#include "remote/link.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/codec.h"

namespace cordon {
namespace {

constexpr std::chrono::seconds kBeat(3);
constexpr size_t kLargestRead = 64 << 10;
// More than the guest's streams can have in flight, so a suspended supervisor never stalls a fetch.
constexpr size_t kMostPending = 8 << 20;

}  // namespace

FarLink::FarLink(Fd input, Fd output, size_t largest_message, Handler handler)
    : input_(std::move(input)),
      output_(std::move(output)),
      largest_message_(largest_message),
      handler_(std::move(handler)) {
  set_nonblocking(input_);
  set_nonblocking(output_);
}

void FarLink::attach(far::Lane lane, Fd socket) {
  set_nonblocking(socket);
  lanes_.at(static_cast<size_t>(lane)).socket = std::move(socket);
}

bool FarLink::is_open(far::Lane lane) const {
  return !lanes_.at(static_cast<size_t>(lane)).has_ended;
}

bool FarLink::is_drained(far::Lane lane) const {
  return !is_open(lane) && lanes_.at(static_cast<size_t>(lane)).pending.empty();
}

void FarLink::send(const FarMessage& message) {
  if (output_) encode(outbox_, encoded(message));
}

void FarLink::wait(Poller& poller, std::optional<Clock::time_point> deadline) {
  const bool is_listening = std::ranges::all_of(
      lanes_, [](const LaneEnd& lane) { return lane.pending.size() < kMostPending; });
  if (Clock::now() >= next_beat_) beat(is_listening);
  write_out();
  for (const far::Lane name : {far::Lane::channel, far::Lane::files}) {
    LaneEnd& lane = lanes_.at(static_cast<size_t>(name));
    if (!lane.socket) continue;
    write_lane(lane);
    if (!lane.pending.empty()) {
      poller.watch(lane.socket, POLLOUT, [] {});
    } else if (lane.has_ended) {
      lane.socket.close();
    }
    // File data gets less of the outbox, so that keystrokes do not queue behind it.
    const size_t room = name == far::Lane::files ? kLargestRead : 4 * kLargestRead;
    if (!lane.has_ended && outbox_.size() < room)
      poller.watch(lane.socket, POLLIN, [this, name] { read_lane(name); });
  }
  if (!outbox_.empty()) poller.watch(output_, POLLOUT, [] {});
  if (input_ && is_listening) poller.watch(input_, POLLIN, [this] { read_in(); });
  poller.wait(earliest(deadline, next_beat_));
}

// The timeout counts missed heartbeats, not elapsed time, as this machine may have been suspended.
void FarLink::beat(bool is_listening) {
  next_beat_ = Clock::now() + kBeat;
  if (outbox_.empty()) send(far::Beat());
  if (!input_ || !is_listening || ++silent_beats_ <= kLongestSilence / kBeat) return;
  fell_silent_ = true;
  lose();
}

void FarLink::write_out() {
  if (outbox_.empty()) return;
  const ssize_t count = write(output_.get(), outbox_.data(), outbox_.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  // Keep the input open: what the peer sent before it disconnected can still be read.
  if (count < 0) output_.close();
  sent_bytes_ += std::max<ssize_t>(count, 0);
  outbox_.erase(0, count < 0 ? outbox_.size() : count);
}

void FarLink::read_in() {
  std::array<char, 2 * kLargestRead> buffer;
  const ssize_t count = read(input_.get(), buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return lose();
  silent_beats_ = 0;
  received_bytes_ += count;
  inbox_.append(buffer.data(), count);
  std::string_view unread = inbox_;
  while (unread.size() >= sizeof(uint32_t)) {
    const auto size = Decoder(unread, "a message").take<uint32_t>();
    if (size > largest_message_) fail("a message from the other machine is malformed");
    if (unread.size() - sizeof size < size) break;
    auto message =
        decoded<FarMessage>(unread.substr(sizeof size, size), "a message from the other machine");
    unread.remove_prefix(sizeof size + size);
    if (auto* bytes = std::get_if<far::Bytes>(&message)) {
      take(*bytes);
    } else if (!std::holds_alternative<far::Beat>(message)) {
      handler_(message);
    }
  }
  inbox_.erase(0, inbox_.size() - unread.size());
}

void FarLink::take(far::Bytes& bytes) {
  LaneEnd& lane = lanes_.at(static_cast<size_t>(bytes.lane));
  if (lane.has_ended) return;
  lane.has_ended = bytes.bytes.empty();
  lane.taken += bytes.bytes.size();
  lane.pending += bytes.bytes;
}

void FarLink::read_lane(far::Lane lane) {
  LaneEnd& end = lanes_.at(static_cast<size_t>(lane));
  std::array<char, kLargestRead> buffer;
  const ssize_t count = read(end.socket.get(), buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  send(far::Bytes{lane, std::string(buffer.data(), std::max<ssize_t>(count, 0))});
  if (count <= 0) end = {.has_ended = true};
}

void FarLink::write_lane(LaneEnd& lane) {
  if (lane.pending.empty()) return;
  const ssize_t count =
      ::send(lane.socket.get(), lane.pending.data(), lane.pending.size(), MSG_NOSIGNAL);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  lane.pending.erase(0, count < 0 ? lane.pending.size() : count);
}

void FarLink::lose() {
  input_.close();
  output_.close();
  outbox_.clear();
  for (LaneEnd& lane : lanes_) lane.has_ended = true;
}

}  // namespace cordon
