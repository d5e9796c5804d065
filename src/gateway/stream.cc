#include "gateway/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

#include "sys/socket.h"

namespace cordon::gateway {
namespace {

using namespace std::chrono_literals;
using For = Waitable::For;

// Shared by all streams, so an idle connection holds no buffer.
std::array<char, 64 << 10> scratch;

[[noreturn]] void throw_code(int code) { throw Error(describe_errno(code), code); }

}  // namespace

void Stream::reset(Fd socket) {
  if (socket) set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  tls_.reset();
  unread.clear();
  has_ended_ = has_ended_writing_ = is_connecting_ = false;
  if (socket_) reset_on_close(socket_.fd(), false);
  socket_.reset(std::move(socket));
}

Task<> Stream::connect(Endpoint endpoint, Clock::time_point deadline) {
  Fd socket = try_socket(endpoint.address, SOCK_STREAM);
  if (!socket) throw_code(errno);
  // A router may drop an idle connection's state without telling either end.
  set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  // Until an orderly shutdown, closing sends RST, so that no server mistakes the gateway's death
  // for the end of an upload.
  reset_on_close(socket);
  int error = connect_socket(socket, SocketAddress(endpoint));
  reset(std::move(socket));
  is_connecting_ = true;
  while (error == EINPROGRESS || error == EALREADY) {
    if (error == EALREADY) co_await socket_.wait(For::writing, deadline);
    error = connect_socket(socket_.fd(), SocketAddress(endpoint));
  }
  if (error != 0) throw_code(error);
  is_connecting_ = false;
}

// OpenSSL writes to the socket directly but reads from a memory BIO, which can be given the bytes
// that were already read.
Task<> Stream::start_tls(Owned<SSL> session, Clock::time_point deadline) {
  tls_ = std::move(session);
  SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new_socket(socket_.fd().get(), BIO_NOCLOSE));
  BIO_write(SSL_get_rbio(tls_.get()), unread.data(), static_cast<int>(unread.size()));
  unread.clear();
  for (;;) {
    if (!socket_) throw_code(ECANCELED);
    ERR_clear_error();
    const int state = SSL_get_error(tls_.get(), SSL_do_handshake(tls_.get()));
    if (state == SSL_ERROR_NONE) co_return;
    if (state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE)
      throw Error(describe_tls_failure(tls_.get()), EPROTO);
    if (state == SSL_ERROR_WANT_WRITE) {
      co_await socket_.wait(For::writing, deadline);
    } else if (!feed_tls()) {
      co_await socket_.wait(For::reading, deadline);
    }
  }
}

std::optional<std::string_view> Stream::try_receive() {
  const ssize_t count = recv(socket_.fd().get(), scratch.data(), scratch.size(), MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (count < 0) throw_code(errno);
  last_activity_ = Clock::now();
  return std::string_view(scratch.data(), count);
}

bool Stream::feed_tls() {
  const std::optional<std::string_view> bytes = try_receive();
  if (!bytes) return false;
  BIO* memory = SSL_get_rbio(tls_.get());
  if (bytes->empty()) BIO_set_mem_eof_return(memory, 0);
  BIO_write(memory, bytes->data(), static_cast<int>(bytes->size()));
  return true;
}

std::optional<std::string_view> Stream::try_read() {
  // After a close, OpenSSL's copy of the descriptor number may belong to another connection.
  if (!socket_) throw_code(ECANCELED);
  if (!tls_) return try_receive();
  for (size_t filled = 0;;) {
    size_t count = 0;
    ERR_clear_error();
    const int result =
        SSL_read_ex(tls_.get(), &scratch.at(filled), scratch.size() - filled, &count);
    const int state = SSL_get_error(tls_.get(), result);
    filled += count;
    if (state == SSL_ERROR_NONE && filled < scratch.size()) continue;
    if (filled > 0 || state == SSL_ERROR_ZERO_RETURN)
      return std::string_view(scratch.data(), filled);
    if (state != SSL_ERROR_WANT_READ) throw Error(describe_tls_failure(tls_.get()), EPROTO);
    if (!feed_tls()) return std::nullopt;
  }
}

Task<std::string_view> Stream::read(Clock::time_point deadline) {
  constexpr unsigned kMaxReadsBeforeYield = 8;
  if (++reads_without_waiting_ % kMaxReadsBeforeYield == 0) co_await yield();
  for (;;) {
    if (const std::optional<std::string_view> bytes = try_read()) {
      if (bytes->empty() && confirm_end && !has_ended_) co_await confirm_end();
      if (!socket_) throw_code(ECANCELED);
      has_ended_ = bytes->empty();
      co_return *bytes;
    }
    reads_without_waiting_ = 0;
    co_await socket_.wait(For::reading, deadline);
  }
}

size_t Stream::try_write(std::string_view bytes) {
  if (!socket_) throw_code(ECANCELED);
  // OpenSSL writes each record of 16 KiB by itself, and each would wake the reader.
  const bool is_corked = tls_ && bytes.size() > 32 << 10;
  if (is_corked) set_socket_option(socket_.fd(), IPPROTO_TCP, TCP_CORK, 1);
  size_t written = 0;
  while (written < bytes.size()) {
    const std::string_view rest = bytes.substr(written);
    size_t count = 0;
    if (tls_) {
      ERR_clear_error();
      const int state =
          SSL_get_error(tls_.get(), SSL_write_ex(tls_.get(), rest.data(), rest.size(), &count));
      if (state == SSL_ERROR_WANT_WRITE) break;
      if (state != SSL_ERROR_NONE) throw Error(describe_tls_failure(tls_.get()), EPROTO);
    } else {
      const ssize_t sent =
          send(socket_.fd().get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) break;
      if (sent < 0) throw_code(errno);
      count = sent;
    }
    written += count;
    last_write_ = last_activity_ = Clock::now();
  }
  if (is_corked) set_socket_option(socket_.fd(), IPPROTO_TCP, TCP_CORK, 0);
  return written;
}

Task<> Stream::write(std::string_view bytes) {
  const std::string copy(bytes.substr(try_write(bytes)));
  for (std::string_view rest = copy; !rest.empty(); rest.remove_prefix(try_write(rest)))
    co_await socket_.wait(For::writing);
}

Task<bool> Stream::fill(Clock::time_point deadline) {
  const std::string_view bytes = co_await read(deadline);
  unread += bytes;
  co_return !bytes.empty();
}

Task<bool> Stream::read_head(MessageReader& message, Clock::time_point deadline) {
  for (;;) {
    std::string_view rest = unread;
    message.feed(rest);
    unread = std::string(rest);
    if (message.has_head()) co_return true;
    const bool has_more = co_await fill(deadline);
    if (!has_more && unread.empty()) co_return false;
    if (!has_more) message.end();
  }
}

std::string Stream::take_body(MessageReader& message) {
  std::string_view rest = unread;
  std::string piece = message.feed(rest);
  std::string(rest).swap(unread);
  return piece;
}

Task<std::string> Stream::read_body(MessageReader& message) {
  std::string piece = take_body(message);
  while (piece.empty() && !message.is_done()) {
    std::string_view bytes = co_await read();
    if (bytes.empty()) {
      message.end();
    } else if (unread.empty()) {
      piece = message.feed(bytes);
      unread = bytes;
    } else {
      unread += bytes;
      piece = take_body(message);
    }
  }
  co_return piece;
}

bool Stream::has_hung_up() const {
  pollfd state{socket_.fd().get(), POLLRDHUP, 0};
  return !socket_ || poll(&state, 1, 0) > 0;
}

bool Stream::is_readable() {
  if (!unread.empty()) return true;
  try {
    const std::optional<std::string_view> bytes = try_read();
    if (bytes) unread = *bytes;
    return bytes.has_value();
  } catch (const Error&) {
    socket_.reset();  // ECONNRESET is reported only once, and must not later look like EOF
    return true;
  }
}

void Stream::end_writing() {
  if (!socket_ || std::exchange(has_ended_writing_, true)) return;
  reset_on_close(socket_.fd(), false);
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(socket_.fd().get(), SHUT_WR);
}

size_t Stream::unsent() const { return socket_ ? unsent_bytes(socket_.fd()) : 0; }

Task<> Stream::lingering_close() {
  end_writing();
  const Clock::time_point deadline = Clock::now() + 2s;
  while (!has_ended_ && Clock::now() < deadline) co_await read(deadline);
}

void Stream::abort() {
  if (socket_) reset_on_close(socket_.fd());
  socket_.reset();
}

// A write error does not throw: the peer may have replied before it stopped reading, so the other
// direction is left to finish.
Task<> pump(Stream& from, Stream& to) {
  const std::string early = std::exchange(from.unread, {});
  std::string_view bytes = early;
  do {
    try {
      co_await to.write(bytes);
    } catch (const Error&) {
      co_return;
    }
    bytes = co_await from.read();
  } while (!bytes.empty());
  to.end_writing();
}

}  // namespace cordon::gateway
