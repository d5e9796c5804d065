#include "remote/record_stream.h"

#include <sys/socket.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <array>

namespace cordon::remote {
namespace {

constexpr size_t kMaxRecordBytes = 256 << 10;

[[noreturn]] void fail_disconnected() { throw Error("the transfer was cut short", EPIPE); }

}  // namespace

struct RecordStream::Zlib {
  z_stream out{};
  z_stream in{};
  std::array<Bytef, 64 << 10> written;
  std::array<Bytef, 64 << 10> read;
};

RecordStream::RecordStream(Fd socket)
    : socket_(std::move(socket)), zlib_(std::make_unique<Zlib>()) {
  if (deflateInit(&zlib_->out, Z_BEST_SPEED) != Z_OK || inflateInit(&zlib_->in) != Z_OK)
    throw std::bad_alloc();
}

RecordStream::~RecordStream() {
  deflateEnd(&zlib_->out);
  inflateEnd(&zlib_->in);
}

void RecordStream::send_frame(std::string_view frame) {
  is_flushed_ = false;
  compress(frame, Z_NO_FLUSH);
}

void RecordStream::flush() {
  if (!std::exchange(is_flushed_, true)) compress({}, Z_SYNC_FLUSH);
}

void RecordStream::compress(std::string_view bytes, int flush) {
  z_stream& stream = zlib_->out;
  auto& buffer = zlib_->written;
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  do {
    stream.next_out = buffer.data();
    stream.avail_out = buffer.size();
    deflate(&stream, flush);
    for (const Bytef* next = buffer.data(); next != stream.next_out;) {
      const ssize_t count =
          retry([&] { return ::send(socket_.get(), next, stream.next_out - next, MSG_NOSIGNAL); });
      if (count < 0) fail_disconnected();
      next += count;
    }
  } while (stream.avail_out == 0);
}

std::string RecordStream::receive_record() {
  flush();
  return read_frame([this](size_t size) { return expand(size); }, kMaxRecordBytes,
                    "a record of the transfer");
}

// Inflates only `size` bytes, so a decompression bomb cannot exhaust memory.
std::string RecordStream::expand(size_t size) {
  z_stream& stream = zlib_->in;
  std::string bytes(size, '\0');
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = size;
  for (;;) {
    const int result = inflate(&stream, Z_SYNC_FLUSH);
    if (result != Z_OK && result != Z_BUF_ERROR) fail("the transfer's compression is malformed");
    if (stream.avail_out == 0) return bytes;
    if (stream.avail_in > 0) continue;
    const ssize_t count =
        retry([&] { return read(socket_.get(), zlib_->read.data(), zlib_->read.size()); });
    if (count <= 0) fail_disconnected();
    stream.next_in = zlib_->read.data();
    stream.avail_in = count;
  }
}

}  // namespace cordon::remote
