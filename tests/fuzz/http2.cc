// HTTP/2 from a workload, and replies from a secret's host.
#include "gateway/http2_message.h"
#include "gateway/http2_session.h"
#include "gateway/rejection.h"
#include "gateway/reply_filter.h"
#include "gateway/request_check.h"
#include "gateway/sigv4.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

using gateway::Http2Session;
using gateway::Http2StreamId;

// Collects the first block of fields of each stream.
class Http2Peer final : public Http2Session::Handler {
 public:
  explicit Http2Peer(Http2Session::Role role) : session(role, *this) {}

  void on_fields(Http2StreamId id, std::vector<gateway::Field> fields, bool ends_stream) override {
    heads.try_emplace(id, std::move(fields), !ends_stream);
  }
  void on_data(Http2StreamId id, std::string_view bytes) override {
    session.consume(id, bytes.size());
  }
  void on_end(Http2StreamId /*id*/) override {}
  void on_close(Http2StreamId /*id*/, uint32_t /*error*/) override {}
  Http2Session::Body next_body(Http2StreamId /*id*/) override {
    return {"body", true, {{"trailer", "1"}}};
  }

  Http2Session session;
  std::map<Http2StreamId, std::pair<std::vector<gateway::Field>, bool>> heads;
};

// What the server gets must be a request that the rules allow.
void http2(std::string_view input) {
  static const policy::NetworkAccess kAccess{
      .mode = policy::NetworkMode::allowlist,
      .allow = {policy::parse_rule("GET,POST api.test/open/**")},
      .deny = {policy::parse_rule("api.test/open/secret")}};
  const policy::Destination to{{"api.test"}, 443};
  Http2Peer inner(Http2Session::Role::server);
  Http2Peer outer(Http2Session::Role::client);
  Http2Peer server(Http2Session::Role::server);
  inner.session.receive(input);
  for (auto& [id, block] : inner.heads) {
    try {
      gateway::Head head = gateway::request_from_fields(block.first, block.second);
      gateway::check_request_head(kAccess, to, head);
      if (auto signature = gateway::AwsSignature::of(head);
          signature && !signature->is_made_with("a", head))
        signature->sign("b", head);
      outer.session.send_request(gateway::fields_of(head), block.second);
    } catch (const gateway::Rejection&) {
      inner.session.send_reply(id, {{":status", "403"}}, true);
    }
  }
  inner.session.take_output();
  server.session.receive(outer.session.take_output());
  for (const auto& [id, block] : server.heads) {
    const gateway::Head seen{.fields = block.first};
    if (seen.fields.empty()) continue;
    const std::string target = seen.value(":path");
    const std::string path = target.substr(0, target.find('?')) + "/";
    REQUIRE(seen.value(":method") == "GET" || seen.value(":method") == "POST");
    REQUIRE(path.starts_with("/open/") && path != "/open/secret/" &&
            path.find("/../") == std::string::npos);
    REQUIRE(seen.count("host") == 0 &&
            policy::parse_destination(seen.value(":authority")).value().host == to.host);
  }
}

Strings http2_seeds() {
  Http2Peer client(Http2Session::Role::client);
  const std::vector<gateway::Field> fields = {
      {"host", "api.test"},
      {"authorization", "AWS4-HMAC-SHA256 Credential=a/b/c/d/e, SignedHeaders=host, Signature=0"}};
  for (const char* method : {"GET", "POST"}) {
    for (const char* target : {"/open/a/../%62?q=1", "/open/secret"})
      client.session.send_request(
          gateway::fields_of({.method = method, .target = target, .fields = fields}),
          method[0] == 'P');
  }
  return {client.session.take_output()};
}

// The first byte chooses the encoding or the framing.
void reply(std::string_view input) {
  static const auto kNeedles =
      std::make_shared<gateway::NeedleSet>(std::vector{gateway::make_needle("sk-sk1", "held")});
  static const std::vector<gateway::Field> kKinds = {
      {"content-encoding", "gzip"},
      {"content-encoding", "br"},
      {"content-encoding", "zstd"},
      {"content-type", "application/vnd.amazon.eventstream"},
      {"content-type", "application/grpc"}};
  if (input.empty()) return;
  const size_t kind = static_cast<uint8_t>(input[0]) % kKinds.size();
  gateway::Head head{.status = 200, .fields = {kKinds[kind]}};
  gateway::ReplyFilter filter(kNeedles, std::nullopt, head, true);
  std::string out;
  for (size_t at = 1; !filter.is_done() && out.size() < 1 << 20; at += 7) {
    at < input.size() ? filter.feed(std::string(input.substr(at, 7))) : filter.finish();
    for (std::string piece; out.size() < 1 << 20 && !(piece = filter.next()).empty();) out += piece;
  }
  REQUIRE(!filter.changes_length() || out.find("sk-sk1") == std::string::npos);
}

// Each has "sk-sk1" in a block that is stored as it is.
Strings reply_seeds() {
  using namespace std::string_literals;
  return {"\0\1\6\0\xf9\xffsk-sk1"s, "\1\x8b\2\x80sk-sk1\3"s,
          "\2\x28\xb5\x2f\xfd\x20\6\x31\0\0sk-sk1"s, "\3\0\0\0\12sk-sk1"s, "\4\0\0\0\0\6sk-sk1"s};
}

const Registration kHttp2[] = {{"http2", {http2, http2_seeds}}, {"reply", {reply, reply_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
