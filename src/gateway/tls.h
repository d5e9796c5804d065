// OpenSSL for the hosts whose TLS is opened: the sandbox's CA on one side, and the host's trust on
// the other.
#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>

#include "protocol/gateway_setup.h"

namespace cordon {

struct FreeTls {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(BIO* buffer) const;
};
template <typename Object>
using Owned = std::unique_ptr<Object, FreeTls>;

// Before any other use. OpenSSL is kept from its configuration files, which cannot be opened later.
void start_tls_library();

Authority make_authority();

// Why the last call on `session` failed.
std::string describe_tls_failure(const SSL* session);

// Nothing is parsed until it is needed, since most sandboxes never open TLS.
class Tls {
 public:
  Tls(const Authority& authority, const std::string& trust_roots)
      : authority_(authority), trust_roots_(trust_roots) {}

  // Faces the workload, as `host`.
  Owned<SSL> accept_as(const Host& host);
  // Faces the real server, and fails the handshake unless it proves to be `host`.
  Owned<SSL> connect_to(const Host& host);

 private:
  const Authority& authority_;
  const std::string& trust_roots_;
  Owned<SSL_CTX> inward_;
  Owned<SSL_CTX> outward_;
  Owned<X509> issuer_;
  Owned<EVP_PKEY> issuer_key_;
  Owned<EVP_PKEY> key_;
  std::map<std::string, Owned<X509>> issued_;
};

}  // namespace cordon
