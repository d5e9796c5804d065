// TLS interception with OpenSSL: the sandbox's CA towards the workload, and the host's trust roots
// towards the server.
#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "protocol/gateway_setup.h"

namespace cordon::gateway {

struct FreeTls {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(BIO* buffer) const;
};
template <typename Object>
using Owned = std::unique_ptr<Object, FreeTls>;

// Call before any other use of OpenSSL. Stops it from loading its configuration files, which the
// confined gateway cannot open.
void start_tls_library();

protocol::Authority make_authority();

// Why the last call on `session` failed.
std::string describe_tls_failure(const SSL* session);

bool has_chosen_http2(const SSL* session);

// Keys and certificates are parsed on first use, because most sandboxes never intercept TLS.
class Tls {
 public:
  Tls(const protocol::Authority& authority, const std::string& trust_roots)
      : authority_(authority), trust_roots_(trust_roots) {}

  // Returns a server session that presents a certificate for `host` to the workload. It
  // speaks HTTP/2 if `prefers_http2`, or if the client offers nothing else.
  Owned<SSL> accept_as(const policy::Host& host, bool prefers_http2 = false);
  // Returns a client session whose handshake fails unless the server's certificate is valid for
  // `host`.
  Owned<SSL> connect_to(const policy::Host& host, bool offers_http2 = false);

 private:
  static int verify_server(X509_STORE_CTX* chain, void* tls);
  // Returns whether any was added. An empty `subject` adds all.
  bool add_roots_named(std::string_view subject);

  const protocol::Authority& authority_;
  const std::string& trust_roots_;
  Owned<SSL_CTX> server_context_;
  Owned<SSL_CTX> client_context_;
  std::vector<std::string> unparsed_roots_;  // as DER
  Owned<X509> issuer_;
  Owned<EVP_PKEY> issuer_key_;
  Owned<EVP_PKEY> key_;
  std::map<std::string, Owned<X509>> issued_;
};

}  // namespace cordon::gateway
