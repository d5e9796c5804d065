// One end of the connection between Cordon and the remote agent: messages, two byte streams and a
// heartbeat. Its I/O is non-blocking.
#pragma once

#include <array>
#include <functional>

#include "remote/far_messages.h"
#include "sys/poller.h"

namespace cordon {

inline constexpr std::chrono::seconds kLongestSilence(45);

class FarLink {
 public:
  using Handler = std::function<void(FarMessage& message)>;

  // `handler` gets every message except stream data and heartbeats.
  FarLink(Fd input, Fd output, size_t largest_message, Handler handler);

  // A stream closes in both directions at once. Data that arrives before `attach` is buffered.
  void attach(far::Lane lane, Fd socket);
  // Drops further data for the stream. Its socket is closed once the buffered data is written.
  void cut(far::Lane lane) { lanes_.at(static_cast<size_t>(lane)).has_ended = true; }
  void send(const FarMessage& message);

  // Runs one iteration of the event loop, including the caller's watches in `poller`. Throws if the
  // peer sends a malformed message.
  void wait(Poller& poller, std::optional<Clock::time_point> deadline = std::nullopt);

  [[nodiscard]] bool is_open(far::Lane lane) const;
  [[nodiscard]] bool is_lost() const { return !input_; }
  [[nodiscard]] bool fell_silent() const { return fell_silent_; }
  // Whether the stream has ended and all of its data has been written to its socket.
  [[nodiscard]] bool is_drained(far::Lane lane) const;
  [[nodiscard]] uint64_t taken_bytes(far::Lane lane) const {
    return lanes_.at(static_cast<size_t>(lane)).taken;
  }
  [[nodiscard]] uint64_t sent_bytes() const { return sent_bytes_; }
  [[nodiscard]] uint64_t received_bytes() const { return received_bytes_; }

 private:
  struct LaneEnd {
    Fd socket;
    std::string pending;
    bool has_ended = false;
    uint64_t taken = 0;
  };

  void beat(bool is_listening);
  void write_out();
  void read_in();
  void take(far::Bytes& bytes);
  void read_lane(far::Lane lane);
  static void write_lane(LaneEnd& lane);
  void lose();

  Fd input_;
  Fd output_;
  size_t largest_message_;
  Handler handler_;
  std::array<LaneEnd, 2> lanes_;
  std::string inbox_;
  std::string outbox_;
  Clock::time_point next_beat_ = Clock::now();
  int silent_beats_ = 0;
  bool fell_silent_ = false;
  uint64_t sent_bytes_ = 0;
  uint64_t received_bytes_ = 0;
};

}  // namespace cordon
