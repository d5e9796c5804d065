// One end of the connection between Cordon and the remote agent: messages, two byte streams and a
// heartbeat. Its I/O is non-blocking.
#pragma once

#include <array>
#include <functional>

#include "base/framing.h"
#include "protocol/remote_messages.h"
#include "sys/poller.h"

namespace cordon::remote {

inline constexpr std::chrono::seconds kHeartbeatTimeout(45);

class RemoteConnection {
 public:
  using Handler = std::function<void(std::string_view frame)>;

  // `Incoming` is the variant for this end's direction. `handler` must accept each alternative.
  template <typename Incoming>
  static Handler handler_for(auto handler) {
    return decode_into<Incoming>(std::move(handler), kSubject);
  }

  // `handler` gets every message except stream data and heartbeats.
  RemoteConnection(Fd input, Fd output, size_t max_message, Handler handler);

  // A stream closes in both directions at once. Data that arrives before `attach` is buffered.
  void attach(remote_message::MuxStream stream, Fd socket);
  // `call` may send what must arrive before the data that has just been read from the channel.
  void precede_channel_data(std::function<void()> call) { before_channel_data_ = std::move(call); }
  // Drops further data for the stream. Its socket is closed once the buffered data is written.
  void cut(remote_message::MuxStream stream) {
    streams_.at(static_cast<size_t>(stream)).has_ended = true;
  }
  template <Tagged Message>
  void send(const Message& message) {
    if (output_) append_frame(outbox_, Message::kTag, message);
  }

  // Runs one iteration of the event loop, including the caller's watches in `poller`. Throws if the
  // peer sends a malformed message.
  void wait(Poller& poller, std::optional<Clock::time_point> deadline = std::nullopt);

  [[nodiscard]] bool is_open(remote_message::MuxStream stream) const;
  [[nodiscard]] bool is_lost() const { return !input_; }
  [[nodiscard]] bool has_timed_out() const { return has_timed_out_; }
  // Whether the stream has ended and all of its data has been written to its socket.
  [[nodiscard]] bool is_drained(remote_message::MuxStream stream) const;
  [[nodiscard]] uint64_t taken_bytes(remote_message::MuxStream stream) const {
    return streams_.at(static_cast<size_t>(stream)).taken;
  }
  [[nodiscard]] uint64_t sent_bytes() const { return sent_bytes_; }
  [[nodiscard]] uint64_t received_bytes() const { return received_bytes_; }

 private:
  static constexpr std::string_view kSubject = "a message from the remote machine";

  struct StreamState {
    Fd socket;
    std::string pending;
    bool has_ended = false;
    uint64_t taken = 0;
  };

  void heartbeat(bool is_listening);
  void write_out();
  void read_in();
  void take(const remote_message::Bytes& bytes);
  void read_stream(remote_message::MuxStream stream);
  static void write_stream(StreamState& stream);
  void disconnect();

  Fd input_;
  Fd output_;
  size_t max_message_;
  Handler handler_;
  std::function<void()> before_channel_data_;
  std::array<StreamState, 2> streams_;
  std::string inbox_;
  std::string outbox_;
  Clock::time_point next_heartbeat_ = Clock::now();
  int missed_heartbeats_ = 0;
  bool has_timed_out_ = false;
  uint64_t sent_bytes_ = 0;
  uint64_t received_bytes_ = 0;
};

}  // namespace cordon::remote
