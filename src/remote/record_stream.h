// Sends and receives records over a blocking socket, with one zlib stream in each direction.
#pragma once

#include <memory>
#include <string>

#include "base/framing.h"
#include "sys/fd.h"

namespace cordon::remote {

class RecordStream {
 public:
  explicit RecordStream(Fd socket);
  RecordStream(const RecordStream&) = delete;
  RecordStream& operator=(const RecordStream&) = delete;
  ~RecordStream();

  // The record may be buffered until the next `flush` or `receive`.
  template <typename Value>
  void send(const Value& value) {
    send_frame(frame_of(value));
  }
  void flush();

  // The peer may be hostile. Throws with EPIPE if it has disconnected.
  template <typename Value>
  Value receive() {
    return decoded<Value>(receive_record(), "a record of the transfer");
  }

 private:
  struct Zlib;

  void send_frame(std::string_view frame);
  std::string receive_record();
  void compress(std::string_view bytes, int flush);
  std::string expand(size_t size);

  Fd socket_;
  std::unique_ptr<Zlib> zlib_;
  bool is_flushed_ = true;
};

}  // namespace cordon::remote
