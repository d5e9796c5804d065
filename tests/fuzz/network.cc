// What a workload's connections and lookups say.
#include "gateway/rejection.h"
#include "gateway/request_check.h"
#include "gateway/scrubber.h"
#include "gateway/sniffing.h"
#include "gateway/socks.h"
#include "guest/dns.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

using namespace std::string_literals;

void dns(std::string_view input) {
  const std::optional<guest::DnsQuestion> question = guest::parse_dns_question(input);
  if (!question) return;
  REQUIRE(question->name.empty() || policy::normal_name(question->name) == question->name);
  for (const std::optional<Address> address : {std::optional(Address::v4(1)), {}}) {
    const std::string answer = guest::dns_answer(*question, address);
    REQUIRE(answer.substr(0, 2) == input.substr(0, 2) && answer.size() <= input.size() + 16);
    REQUIRE(!guest::parse_dns_question(answer));  // or two stubs could talk for ever
  }
}

Strings dns_seeds() { return {"id\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"s}; }

std::string counted(int width, const std::string& bytes) {
  std::string count;
  while (width-- > 0) count += static_cast<char>(bytes.size() >> (8 * width));
  return count + bytes;
}

// The name must not depend on how much has arrived.
void tls_hello(std::string_view input) {
  gateway::sniff_protocol(input);
  const std::optional<gateway::ClientHello> whole = gateway::parse_client_hello(input);
  for (const size_t size : {input.size() / 2, input.size() - 1}) {
    const auto part = surely([&] { return gateway::parse_client_hello(input.substr(0, size)); });
    REQUIRE(!part || (whole && part->server_name == whole->server_name));
  }
}

Strings tls_hello_seeds() {
  const std::string name = "\0\0"s + counted(2, counted(2, "\0"s + counted(2, "api.test")));
  const std::string hello =
      "\1" +
      counted(3, "\3\3" + std::string(32, 'r') + counted(1, "") + counted(2, "\x13\1") +
                     counted(1, "\0"s) + counted(2, "\0\x2b"s + counted(2, "\2\3\4") + name));
  const auto record = [](const std::string& bytes) { return "\x16\3\1" + counted(2, bytes); };
  return {record(hello), record(hello.substr(0, 9)) + record(hello.substr(9))};
}

void socks(std::string_view input) {
  if (!gateway::take_socks_greeting(input)) return;
  const std::optional<gateway::SocksRequest> request = gateway::take_socks_request(input);
  if (request && request->to)
    REQUIRE(policy::parse_destination(request->to->text()) == request->to);
}

Strings socks_seeds() {
  const std::string start = "\5\1\0\5\1\0"s;
  return {start + "\3\10api.test\1\xbb", start + "\1\x7f\0\0\1\0P"s,
          start + "\4" + std::string(16, '\1') + "\0P"s};
}

// The message as it would be passed on, when it arrives `step` bytes at a time.
std::string reread(gateway::MessageReader& reader, std::string_view input, size_t step) {
  std::string body;
  for (std::string unread; !reader.is_done();) {
    std::string_view rest = unread;
    if (!rest.empty()) body += reader.feed(rest);
    const size_t used = unread.size() - rest.size();
    unread.erase(0, used);
    if (used > 0) continue;
    if (input.empty()) fail("it is cut short");
    unread += input.substr(0, step);
    input.remove_prefix(std::min(step, input.size()));
  }
  return body;
}

// What the server gets must read as one request, and as the one that was allowed.
void http(std::string_view input) {
  static const policy::NetworkAccess kAccess{
      .mode = policy::NetworkMode::allowlist,
      .allow = {policy::parse_rule("GET,POST api.test/open/**")},
      .deny = {policy::parse_rule("api.test/open/secret")}};
  const policy::Destination to{{"api.test"}, 443};
  gateway::MessageReader request(gateway::MessageReader::Kind::request);
  const std::string body = reread(request, input, 7);
  try {
    gateway::check_request_head(kAccess, to, request.head());
  } catch (const gateway::Rejection& rejection) {
    gateway::MessageReader reply(request.head().method == "HEAD"
                                     ? gateway::MessageReader::Kind::reply_without_body
                                     : gateway::MessageReader::Kind::reply);
    surely([&] { return reread(reply, rejection.http_reply(), SIZE_MAX); });
    return;
  }
  const std::string sent = request.head().text() + request.framed(body);
  gateway::MessageReader server(gateway::MessageReader::Kind::request);
  REQUIRE(surely([&] { return reread(server, sent, SIZE_MAX); }) == body);
  const gateway::Head& seen = server.head();
  const std::string path = seen.target.substr(0, seen.target.find('?')) + "/";
  REQUIRE(seen.method == "GET" || seen.method == "POST");
  REQUIRE(path.starts_with("/open/") && path != "/open/secret/" &&
          path.find("/../") == std::string::npos);
  REQUIRE(policy::parse_destination(seen.value("host")).value().host == to.host);
}

Strings http_seeds() {
  return {
      "GET /open/a/../%62?q HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\n\r\n",
      "HEAD /closed HTTP/1.1\r\n\r\n",
      "GET https://api.test/open/secret HTTP/1.0\r\nContent-Length: 1\r\n\r\nx",
      "POST /open/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;e\r\nx\r\n0\r\nT: 1\r\n\r\n"};
}

void scrubber(std::string_view input) {
  static const gateway::NeedleSet kNeedles(
      {gateway::make_needle("sk-sk1", "held"), gateway::make_needle("key=1", "held")});
  const size_t step = 1 + input.size() % 7;
  gateway::Scrubber plain(kNeedles);
  std::string out;
  for (size_t at = 0; at < input.size(); at += step) out += plain.feed(input.substr(at, step));
  out += plain.finish();
  REQUIRE(out.size() == input.size());
  for (const gateway::Needle& needle : kNeedles.all())
    REQUIRE(out.find(needle.text) == std::string::npos);

  gateway::FrameScrubber frames(kNeedles);
  size_t size = 0;
  for (size_t at = 0; at < input.size(); at += step)
    size += frames.feed(input.substr(at, step)).size();
  REQUIRE(size <= input.size());
}

Strings scrubber_seeds() { return {"\1\5sk-sk\x89\1p\x80\x7e\0\0101 sk-sk1"s, "\x81\4key="}; }

const Registration kNetwork[] = {{"dns", {dns, dns_seeds}},
                                 {"tls-hello", {tls_hello, tls_hello_seeds}},
                                 {"socks", {socks, socks_seeds}},
                                 {"http", {http, http_seeds}},
                                 {"scrubber", {scrubber, scrubber_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
