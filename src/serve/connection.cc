#include "serve/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "sys/socket.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxStep = 64 << 10;

}  // namespace

gateway::Owned<SSL_CTX> load_server_tls(const std::string& certificate,
                                        const std::string& private_key) {
  gateway::Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()));
  const auto require = [](bool is_done, std::string_view option, const std::string& path) {
    const unsigned long error = ERR_peek_error();
    if (is_done) return;
    const char* reason = ERR_reason_error_string(error);
    fail("{} {}: {}", option, path,
         reason == nullptr ? describe_errno(ERR_GET_REASON(error)) : std::string(reason));
  };
  if (!context) fail("cannot set TLS up");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  require(SSL_CTX_use_certificate_chain_file(context.get(), certificate.c_str()) == 1, "--tls-cert",
          certificate);
  require(SSL_CTX_use_PrivateKey_file(context.get(), private_key.c_str(), SSL_FILETYPE_PEM) == 1 &&
              SSL_CTX_check_private_key(context.get()) == 1,
          "--tls-key", private_key);
  return context;
}

ClientConnection::ClientConnection(Fd socket, SSL_CTX* tls) : socket_(std::move(socket)) {
  set_socket_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  if (tls == nullptr) return;
  tls_.reset(SSL_new(tls));
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) fail("cannot set TLS up");
  SSL_set_accept_state(tls_.get());
}

void ClientConnection::note_blocked(int result, short default_events) {
  awaited_ = default_events;
  if (tls_) {
    const int ssl_error = SSL_get_error(tls_.get(), result);
    ERR_clear_error();
    if (ssl_error != SSL_ERROR_WANT_READ && ssl_error != SSL_ERROR_WANT_WRITE) throw Hangup();
    awaited_ = ssl_error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  } else if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    throw Hangup();
  }
}

void ClientConnection::await(Clock::time_point deadline) const {
  Poller poller;
  poller.watch(socket_, awaited_, [] {});
  if (!poller.wait(deadline) || Clock::now() > deadline) throw Hangup();
}

bool ClientConnection::try_fill() {
  std::array<char, kMaxStep> bytes;  // NOLINT(*-member-init)
  const int count = tls_ ? SSL_read(tls_.get(), bytes.data(), bytes.size())
                         : static_cast<int>(read(socket_.get(), bytes.data(), bytes.size()));
  count > 0 ? static_cast<void>(unread.append(bytes.data(), count)) : note_blocked(count, POLLIN);
  return count > 0;
}

void ClientConnection::fill(Clock::time_point deadline) {
  while (!try_fill()) await(deadline);
}

void ClientConnection::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const int size = static_cast<int>(std::min(bytes.size(), kMaxStep));
    const int count = tls_ ? SSL_write(tls_.get(), bytes.data(), size)
                           : static_cast<int>(::write(socket_.get(), bytes.data(), size));
    if (count > 0) {
      bytes.remove_prefix(count);
    } else {
      note_blocked(count, POLLOUT);
      await(Clock::now() + kClientTimeout);
    }
  }
}

void ClientConnection::check_connected() const {
  pollfd state{socket_.get(), POLLRDHUP, 0};
  if (poll(&state, 1, 0) > 0) throw Hangup();
}

void ClientConnection::lingering_close() {
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(socket_.get(), SHUT_WR);
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  for (; Clock::now() < deadline; unread.clear()) fill(deadline);
}

void ClientConnection::abort() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace cordon::serve
