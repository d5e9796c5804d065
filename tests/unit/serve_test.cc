// The server's checks and decoders, on requests that arrive over a socket pair.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>

#include "serve/guards.h"
#include "serve/record_encoding.h"
#include "serve/rpc.h"
#include "serve/uploads.h"
#include "support.h"

namespace cordon::serve {
namespace {

// The HTTP status with which `action` is refused, or 200.
int status_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return status_for(error);
  }
  return 200;
}

int status_of(const std::string& request, const std::function<void(Exchange&)>& handle) {
  auto [client, server] = make_socket_pair();
  write_all(client, request, "a request");
  ClientConnection connection(std::move(server), nullptr);
  Exchange exchange(connection);
  return status_of([&] {
    exchange.read_head(Clock::now() + kClientTimeout);
    handle(exchange);
  });
}

std::string get(const std::string& headers, const std::string& target = "/") {
  return fmt::format("GET {} HTTP/1.1\r\n{}\r\n\r\n", target, headers);
}

std::string post(const std::string& type, const std::string& body) {
  return fmt::format(
      "POST / HTTP/1.1\r\nHost: a\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}", type,
      body.size(), body);
}

TEST(Guards, OnlyOurOwnHostAndOriginPass) {
  const auto status = [](const std::string& headers) {
    return status_of(get(headers),
                     [](Exchange& each) { check_host_and_origin(each, {"box.test"}); });
  };
  EXPECT_EQ(status("Host: localhost:80"), 200);
  EXPECT_EQ(status("Host: 192.0.2.1"), 200);
  EXPECT_EQ(status("Host: box.test\r\nOrigin: http://[::1]:3000"), 200);
  EXPECT_EQ(status("Host: rebound.test"), 403);
  EXPECT_EQ(status("Host: localhost\r\nOrigin: null"), 403);
  EXPECT_EQ(status("Host: localhost\r\nOrigin: http://192.0.2.1"), 403);
  EXPECT_EQ(status("Host: localhost\r\nOrigin: http://localhost.evil.test"), 403);
}

TEST(Guards, TheKeyComesInOneOfTwoHeadersAndAnEmptyOneOpensNothing) {
  const auto status = [](const std::string& header, const std::string& key) {
    return status_of(get("Host: a\r\n" + header), [&](Exchange& each) {
      if (!matches_secret(key_in(each), key)) refuse(401, "wrong");
    });
  };
  EXPECT_EQ(status("X-API-KEY: made-up", "made-up"), 200);
  EXPECT_EQ(status("Authorization: bEaReR made-up", "made-up"), 200);
  EXPECT_EQ(status("X-API-KEY: made", "made-up"), 401);
  EXPECT_EQ(status("Authorization: Basic made-up", "made-up"), 401);
  EXPECT_EQ(status("X-API-KEY:", ""), 401);
}

TEST(Guards, ARefusedRequestDoesNotUseUpTheQuota) {
  Quota quota;
  std::shared_ptr<void> held = quota.take(1, "a test");
  EXPECT_EQ(status_of([&] { quota.take(1, "a test"); }), 429);
  held.reset();
  EXPECT_EQ(status_of([&] { quota.take(1, "a test"); }), 200);
}

TEST(Guards, ARateAllowsOneSecondsWorthAtOnce) {
  Rate rate;
  int allowed = 0;
  while (allowed < 1000 && status_of([&] { rate.spend(5); }) == 200) ++allowed;
  EXPECT_TRUE(allowed >= 5 && allowed < 1000) << allowed;
}

TEST(Exchange, AStarMatchesOneSegmentAndTheQueryIsDecoded) {
  EXPECT_EQ(status_of(get("Host: a", "/sandboxes/abc/logs?path=a+b%2Fc&flag"),
                      [](Exchange& exchange) {
                        EXPECT_FALSE(exchange.is("GET", "/sandboxes/*"));
                        EXPECT_FALSE(exchange.is("POST", "/sandboxes/*/logs"));
                        EXPECT_TRUE(exchange.is("GET", "/sandboxes/*/logs"));
                        EXPECT_EQ(exchange.part(), "abc");
                        EXPECT_EQ(exchange.parameter("path"), "a b/c");
                      }),
            200);
}

TEST(Exchange, ABodyIsLimitedAndMustBeJson) {
  const auto read = [](Exchange& exchange) {
    exchange.limit_body(10);
    exchange.read_json();
  };
  EXPECT_EQ(status_of(post("application/json", "{}"), read), 200);
  EXPECT_EQ(status_of(post("application/json", "{"), read), 400);
  EXPECT_EQ(status_of(post("application/json", R"({"a": "too long"})"), read), 413);
}

TEST(Rpc, AStreamsRequestIsExactlyOneUncompressedFrame) {
  using namespace std::string_literals;
  const auto status = [](const std::string& body, const char* type = "application/connect+json") {
    return status_of(post(type, body),
                     [](Exchange& exchange) { const RpcStream stream(exchange); });
  };
  EXPECT_EQ(status("\0\0\0\0\2{}"s), 200);
  EXPECT_EQ(status("\1\0\0\0\2{}"s), 400);
  EXPECT_EQ(status("\0\0\0\0\3{}"s), 400);
  EXPECT_EQ(status("\0\0"s), 400);
  EXPECT_EQ(status("\0\0\0\0\2{}"s, "application/grpc"), 415);
  EXPECT_EQ(format_time(86'400'123'999'999), "1970-01-02T00:00:00.123Z");
}

TextPairs files_in(const std::string& body, size_t piece) {
  size_t at = 0;
  Form form("multipart/form-data; boundary=B", [&] {
    const size_t start = std::exchange(at, std::min(at + piece, body.size()));
    return body.substr(start, piece);
  });
  TextPairs files;
  for (std::string name; form.next_file(name);) {
    std::string& content = files.emplace_back(name, "").second;
    for (std::string more; !(more = form.read()).empty();) content += more;
  }
  return files;
}

RC_GTEST_PROP(Uploads, AFormReadsTheSameInPiecesOfAnySize, ()) {
  const auto content = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("\r\n-x")));
  const std::string body =
      "--B\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nskipped\r\n"
      "--B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n" +
      content + "\r\n--B--\r\n";
  const size_t piece = *rc::gen::inRange<size_t>(1, 50);
  RC_ASSERT(files_in(body, piece) == (TextPairs{{"a", content}}));
  RC_ASSERT(status_of([&] { files_in(body.substr(0, body.size() - 8), piece); }) == 400);
}

TEST(InstanceRecord, NetworkRulesOnlyNarrow) {
  EXPECT_FALSE(narrowing_for({}).is_listed);
  EXPECT_TRUE(narrowing_for({.has_internet = false}).is_listed);
  const auto narrowing = narrowing_for({true, {"a.test", "2001:db8::1"}, {"0.0.0.0/0", "::/0"}});
  EXPECT_TRUE(narrowing.is_listed && narrowing.deny.empty());
  EXPECT_EQ(narrowing.only, (Strings{"a.test", "[2001:db8::1]"}));
  EXPECT_EQ(status_of([] { narrowing_for({true, {"0.0.0.0/0"}}); }), 400);
  EXPECT_EQ(status_of([] { narrowing_for({true, {}, {"not a host"}}); }), 400);
}

TEST(InstanceRecord, PathsVariablesAndUsersAreChecked) {
  InstanceRecord record;
  record.started.home = "/home/ada";
  record.started.workdir = "/work";
  EXPECT_EQ(absolute_in(record, "a/../b"), "/home/ada/b");
  record.started.has_fixed_workdir = true;
  EXPECT_EQ(absolute_in(record, ""), "/work");
  EXPECT_EQ(absolute_in(record, "~/b"), "/home/ada/b");
  EXPECT_EQ(status_of([&] { absolute_in(record, std::string(1, '\0')); }), 400);
  EXPECT_EQ(status_of([] { variables_in(Json::parse(R"({"envs":{"A=B":"c"}})"), "envs"); }), 400);
}

TEST(InstanceRecord, ItIsStoredWholeAndACutOneIsRefused) {
  const InstanceRecord record{.id = "box",
                              .token = "made-up",
                              .state = InstanceRecord::State::frozen,
                              .metadata = {{"owner", "ada"}},
                              .egress = {false, {"a.test"}, {}},
                              .ingress = {true, "app.test"}};
  const std::string bytes = encode_instance_record(record);
  const InstanceRecord read = decode_instance_record(bytes);
  EXPECT_TRUE(read.token == record.token && read.state == record.state);
  EXPECT_TRUE(read.metadata == record.metadata && read.egress.allow == record.egress.allow);
  EXPECT_TRUE(read.ingress.is_public && read.ingress.host_mask == "app.test");
  EXPECT_NE(error_of([&] { return decode_instance_record(bytes.substr(0, bytes.size() - 1)); }),
            "");
}

}  // namespace
}  // namespace cordon::serve
