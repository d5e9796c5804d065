#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.h"

namespace cordon::gateway {
namespace {

constexpr long kDay = 24 * 60 * 60;
constexpr size_t kMaxIssued = 256;
// ALPN lists.
constexpr std::string_view kHttp1First = "\x08http/1.1\x08http/1.0\x02h2";
constexpr std::string_view kHttp2First = "\x02h2\x08http/1.1";

std::string last_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection broke";
}

template <typename Result>
Result expect(Result result) {
  if (!result) fail("OpenSSL: {}", last_error());
  return result;
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

Owned<BIO> reader_of(std::string_view text) {
  return Owned<BIO>(expect(BIO_new_mem_buf(text.data(), static_cast<int>(text.size()))));
}

std::string written_by(const auto& write) {
  const Owned<BIO> buffer(expect(BIO_new(BIO_s_mem())));
  expect(write(buffer.get()));
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<size_t>(size)};
}

Owned<EVP_PKEY> make_key() { return Owned<EVP_PKEY>(expect(EVP_EC_gen("P-256"))); }

using Extensions = std::initializer_list<std::pair<int, std::string>>;

// Without `issuer`, the certificate is self-signed. Strict verifiers, such as Python's, require the
// key identifiers.
Owned<X509> issue(const char* subject, EVP_PKEY* key, X509* issuer, EVP_PKEY* issuer_key,
                  Extensions extensions) {
  Owned<X509> certificate(expect(X509_new()));
  X509* made = certificate.get();
  if (issuer == nullptr) issuer = made;
  uint64_t serial = 0;
  expect(RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1);
  expect(X509_set_version(made, X509_VERSION_3));
  expect(ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1));
  expect(X509_gmtime_adj(X509_getm_notBefore(made), -kDay));
  expect(X509_gmtime_adj(X509_getm_notAfter(made), 365 * kDay));
  expect(X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                    bytes_of(subject), -1, -1, 0));
  expect(X509_set_issuer_name(made, X509_get_subject_name(issuer)));
  expect(X509_set_pubkey(made, key));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const Extensions& list :
       {extensions, Extensions{{NID_subject_key_identifier, "hash"},
                               {NID_authority_key_identifier, "keyid:always"}}}) {
    for (const auto& [id, value] : list) {
      X509_EXTENSION* extension = expect(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
      const int added = X509_add_ext(made, extension, -1);
      X509_EXTENSION_free(extension);
      expect(added);
    }
  }
  expect(X509_sign(made, issuer_key, EVP_sha256()));
  return certificate;
}

Owned<SSL_CTX> make_context(const SSL_METHOD* method) {
  Owned<SSL_CTX> context(expect(SSL_CTX_new(method)));
  expect(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION));
  // Many servers close without close_notify, and HTTP's own framing reveals a truncated message.
  SSL_CTX_set_options(context.get(),
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                      SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  expect(SSL_CTX_set_num_tickets(context.get(), 0));
  return context;
}

int choose_protocol(SSL* session, const unsigned char** chosen, unsigned char* length,
                    const unsigned char* offered, unsigned size, void* /*unused*/) {
  const auto& own = *static_cast<const std::string_view*>(SSL_get_app_data(session));
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), length,
                                           bytes_of(own), own.size(), offered, size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

std::vector<std::string> decode_certificates(std::string_view pem) {
  std::vector<std::string> certificates;
  const Owned<BIO> reader = reader_of(pem);
  while (BIO_eof(reader.get()) == 0) {
    unsigned char* data = nullptr;
    long size = 0;
    if (PEM_bytes_read_bio(&data, &size, nullptr, PEM_STRING_X509, reader.get(), nullptr,
                           nullptr) != 1)
      continue;
    certificates.emplace_back(reinterpret_cast<char*>(data), size);
    OPENSSL_free(data);
  }
  ERR_clear_error();
  return certificates;
}

}  // namespace

void FreeTls::operator()(SSL* session) const { SSL_free(session); }
void FreeTls::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void FreeTls::operator()(X509* certificate) const { X509_free(certificate); }
void FreeTls::operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
void FreeTls::operator()(BIO* buffer) const { BIO_free(buffer); }

void start_tls_library() {
  expect(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr));
}

protocol::Authority make_authority() {
  const Owned<EVP_PKEY> key = make_key();
  const Owned<X509> certificate = issue("Cordon sandbox CA", key.get(), nullptr, key.get(),
                                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                         {NID_key_usage, "critical,keyCertSign,cRLSign"}});
  return {written_by([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); }),
          written_by([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

std::string describe_tls_failure(const SSL* session) {
  const long result = SSL_get_verify_result(session);
  if (result == X509_V_OK) return last_error();
  ERR_clear_error();
  return fmt::format("its certificate is not trusted ({}); SSL_CERT_FILE names other roots",
                     X509_verify_cert_error_string(result));
}

bool has_chosen_http2(const SSL* session) {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(session, &name, &size);
  return std::string_view(reinterpret_cast<const char*>(name), size) == "h2";
}

Owned<SSL> Tls::accept_as(const policy::Host& host, bool prefers_http2) {
  if (!server_context_) {
    issuer_.reset(expect(
        PEM_read_bio_X509(reader_of(authority_.certificate).get(), nullptr, nullptr, nullptr)));
    issuer_key_.reset(expect(
        PEM_read_bio_PrivateKey(reader_of(authority_.key).get(), nullptr, nullptr, nullptr)));
    key_ = make_key();
    server_context_ = make_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(server_context_.get(), choose_protocol, nullptr);
  }
  const std::string name = host.is_name() ? "DNS:" + host.name : "IP:" + host.address.text();
  if (issued_.size() >= kMaxIssued) issued_.clear();
  Owned<X509>& certificate = issued_[name];
  if (!certificate) {
    certificate = issue("Cordon gateway", key_.get(), issuer_.get(), issuer_key_.get(),
                        {{NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, "serverAuth"},
                         {NID_subject_alt_name, name}});
  }
  Owned<SSL> session(expect(SSL_new(server_context_.get())));
  expect(SSL_use_certificate(session.get(), certificate.get()));
  expect(SSL_use_PrivateKey(session.get(), key_.get()));
  SSL_set_app_data(session.get(),
                   const_cast<std::string_view*>(prefers_http2 ? &kHttp2First : &kHttp1First));
  SSL_set_accept_state(session.get());
  return session;
}

bool Tls::add_roots_named(std::string_view subject) {
  return std::erase_if(unparsed_roots_, [&](const std::string& der) {
           if (der.find(subject) == std::string::npos) return false;
           const unsigned char* bytes = bytes_of(der);
           const Owned<X509> root(d2i_X509(nullptr, &bytes, static_cast<long>(der.size())));
           if (root) X509_STORE_add_cert(SSL_CTX_get_cert_store(client_context_.get()), root.get());
           return true;
         }) > 0;
}

// Parsing all roots takes OpenSSL 40 ms, so only those that the chain names are parsed first. A
// root may spell its name in another way, so the rest are tried before the server is refused.
int Tls::verify_server(X509_STORE_CTX* chain, void* tls) {
  Tls& self = *static_cast<Tls*>(tls);
  STACK_OF(X509)* sent = X509_STORE_CTX_get0_untrusted(chain);
  for (int index = 0; index < sk_X509_num(sent); ++index) {
    const unsigned char* name = nullptr;
    size_t size = 0;
    if (X509_NAME_get0_der(X509_get_issuer_name(sk_X509_value(sent, index)), &name, &size) == 1)
      self.add_roots_named({reinterpret_cast<const char*>(name), size});
  }
  const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> trial(X509_STORE_CTX_new(),
                                                                              X509_STORE_CTX_free);
  if (!self.unparsed_roots_.empty() && trial &&
      X509_STORE_CTX_init(trial.get(), X509_STORE_CTX_get0_store(chain),
                          X509_STORE_CTX_get0_cert(chain), sent) == 1) {
    X509_STORE_CTX_set_flags(trial.get(), X509_V_FLAG_PARTIAL_CHAIN);
    if (X509_verify_cert(trial.get()) != 1) self.add_roots_named("");
  }
  ERR_clear_error();
  return X509_verify_cert(chain) == 1 ? 1 : 0;
}

Owned<SSL> Tls::connect_to(const policy::Host& host, bool offers_http2) {
  if (!client_context_) {
    Owned<SSL_CTX> context = make_context(TLS_client_method());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_cert_verify_callback(context.get(), verify_server, this);
    unparsed_roots_ = decode_certificates(trust_roots_);
    client_context_ = std::move(context);
  }
  Owned<SSL> session(expect(SSL_new(client_context_.get())));
  X509_VERIFY_PARAM* checks = SSL_get0_param(session.get());
  // As in curl, a trusted intermediate CA, such as a company's, is accepted as a trust anchor.
  expect(X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN));
  if (host.is_name()) {
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    expect(X509_VERIFY_PARAM_set1_host(checks, host.name.data(), host.name.size()));
    expect(SSL_set_tlsext_host_name(session.get(), host.name.c_str()));
  } else {
    expect(X509_VERIFY_PARAM_set1_ip_asc(checks, host.address.text().c_str()));
  }
  if (offers_http2)
    expect(SSL_set_alpn_protos(session.get(), bytes_of(kHttp2First), kHttp2First.size()) == 0);
  SSL_set_connect_state(session.get());
  return session;
}

}  // namespace cordon::gateway
