// The parsers and filters that face a sandbox's traffic.
#include <gtest/gtest.h>
#include <openssl/ssl.h>
#include <rapidcheck/gtest.h>

#include "gateway/secrets.h"
#include "gateway/sniffing.h"
#include "gateway/tls.h"
#include "guest/dns.h"
#include "guest/synthetic_addresses.h"
#include "policy/placeholder.h"
#include "protocol/tunnels.h"
#include "support.h"

namespace cordon::gateway {
namespace {

using namespace std::string_literals;

std::string real_hello(const std::string& name) {
  const protocol::Authority none;
  const std::string no_roots;
  Tls tls(none, no_roots);
  const Owned<SSL> session = tls.connect_to(policy::parse_host(name).value());
  SSL_set_bio(session.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_do_handshake(session.get());
  char* data = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(session.get()), &data);
  return {data, static_cast<size_t>(size)};
}

std::string in_pieces(auto&& filter, std::string_view bytes, size_t size) {
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += size) out += filter.feed(bytes.substr(at, size));
  return out;
}

TEST(Hello, GivesItsNameOnceItIsWhole) {
  const std::string hello = real_hello("a.test");
  EXPECT_EQ(sniff_protocol(hello), SniffedProtocol::tls);
  EXPECT_EQ(parse_client_hello(hello).value().server_name, "a.test");
  for (size_t size = 0; size < hello.size(); ++size)
    EXPECT_FALSE(parse_client_hello(hello.substr(0, size)));
  EXPECT_FALSE(parse_client_hello(real_hello("10.0.0.1")).value().server_name);
}

TEST(Hello, MayComeOneByteARecord) {
  std::string records;
  for (const char byte : real_hello("a.test").substr(5)) records += "\x16\x03\x01\x00\x01"s + byte;
  EXPECT_EQ(parse_client_hello(records).value().server_name, "a.test");
}

TEST(Hello, WithTwoNamesIsRefused) {
  const auto counted = [](const std::string& bytes) {
    return "\0"s + static_cast<char>(bytes.size()) + bytes;
  };
  const auto hello_with = [&](const std::string& extensions) {
    return "\x16\x03\x01" +
           counted("\x01\0"s + counted(std::string(38, '\0') + counted(extensions)));
  };
  const std::string name = "\0"s + counted("a.test");
  const std::string extension = "\0\0"s + counted(counted(name));
  EXPECT_EQ(parse_client_hello(hello_with(extension)).value().server_name, "a.test");
  EXPECT_FAILS(parse_client_hello(hello_with(extension + extension)), "malformed");
  EXPECT_FAILS(parse_client_hello(hello_with("\0\0"s + counted(counted(name + name)))),
               "malformed");
}

RC_GTEST_PROP(Hello, ADamagedOneIsReadOrRefused, (uint16_t place, char byte)) {
  static const std::string kHello = real_hello("a.test");
  std::string hello = kHello;
  hello[place % hello.size()] = byte;
  const std::string error = error_of([&] { return parse_client_hello(hello); });
  RC_ASSERT(error.empty() || error.ends_with("is malformed"));
}

TEST(SniffedProtocol, WhatAServerMightTakeForHttpIsHttp) {
  for (const char* each : {"GET / HTTP/1.1", "\r\n get\t/a b\thttp/1", "SSH-2.0 / HTTP/1.1\r\n"})
    EXPECT_EQ(sniff_protocol(each), SniffedProtocol::http) << each;
  for (const char* each : {"GET key\r\n", "\x01\x02", "\x16\x01", "PRI * HTTP/2.0\r\n",
                           R"({"line":"GET / HTTP/1.1"})"})
    EXPECT_EQ(sniff_protocol(each), SniffedProtocol::other) << each;
  EXPECT_EQ(sniff_protocol("SSH-2.0-OpenSSH_9.2 Debian\r\n"), SniffedProtocol::ssh);
  EXPECT_EQ(sniff_protocol("GET /a"), SniffedProtocol::unfinished_request);
  EXPECT_EQ(sniff_protocol("ping"), SniffedProtocol::unfinished);
}

RC_GTEST_PROP(Scrubber, GivesTheSameHoweverTheStreamIsCut, ()) {
  const NeedleSet needles({make_needle("abab", "#"), make_needle("bba", "#")});
  const auto text = *rc::gen::container<std::string>(rc::gen::element('a', 'b', 'c'));
  Scrubber scrubber(needles);
  std::string out = in_pieces(scrubber, text, *rc::gen::inRange<size_t>(1, 9));
  out += scrubber.finish();
  const std::string whole = scrubber.whole(text);
  RC_ASSERT(out.size() == text.size());
  RC_ASSERT(out.find("abab") == std::string::npos && out.find("bba") == std::string::npos);
  for (size_t at = 0; at < out.size(); ++at)
    RC_ASSERT((out[at] == text[at]) == (whole[at] == text[at]));
}

TEST(Scrubber, HoldsBackARightGuessJustAsAWrongOne) {
  for (const std::string secret : {"sk-made-up-key", "sk-made up!key"}) {
    const NeedleSet needles({make_needle(secret, "#")});
    for (size_t size = 1; size < secret.size(); ++size) {
      EXPECT_EQ(Scrubber(needles).feed("\n" + secret.substr(0, size)), "\n");
      EXPECT_EQ(Scrubber(needles).feed("\n" + std::string(size, 'X')), "\n");
    }
    EXPECT_EQ(Scrubber(needles).feed("data: sk-\n"), "data: sk-\n");
  }
}

TEST(Secrets, AreScrubbedInTheUsualSpellings) {
  std::vector<policy::SecretUse> uses;
  policy::add_secret_use(uses, "KEY@a.test");
  const Strings values = {"a/b+0123456789abcdef~~~="};
  const Secrets secrets(uses, values);
  for (const char* echoed : {"a/b%2B0123456789abcdef~~~%3D", "a%2fb%2b0123456789abcdef~~~%3d",
                             R"(a/b\u002B0123456789abcdef~~~=)", R"(a/b+0123456789abcdef~~~\u003d)",
                             "YS9iKzAxMjM0NTY3ODlhYmNkZWZ-fn49"}) {
    EXPECT_TRUE(Scrubber(*secrets.needles()).whole(echoed).starts_with("cordon-KEY")) << echoed;
  }
  EXPECT_EQ(Scrubber(*secrets.needles()).whole("&#43;0123456789abcdef"), "&#43;cordon-KEY-place");
}

TEST(Scrubber, KeepsWebSocketFramesAsTheyAre) {
  const NeedleSet needles({make_needle("secret", "XXXXXX")});
  const auto frames = [](const std::string& word) {
    return "\x01\x03" + word.substr(0, 3) + "\x89\x06" + word + "\0\0\x80\x03"s + word.substr(3) +
           "\x82\x7e\x01\x00"s + std::string(247, '.') + word + "sec\x81\0"s;
  };
  for (const size_t size : {1, 2, 7, 1000})
    EXPECT_EQ(in_pieces(FrameScrubber(needles), frames("secret"), size), frames("XXXXXX"));
  EXPECT_FAILS(FrameScrubber(needles).feed("\xc1\x01x"), "cannot be checked");
}

TEST(Secrets, GoIntoHeadersButNotIntoWhatSteersTheRequest) {
  std::vector<policy::SecretUse> uses;
  policy::add_secret_use(uses, "KEY@*.a.test:443");
  const Strings values = {"real/\"value\""};
  const Secrets secrets(uses, values);
  const std::string placeholder = policy::plain_placeholder(uses[0].name);
  Head head{.method = "GET",
            .target = "/" + placeholder,
            .fields = {{"Host", placeholder}, {"X-Key", placeholder}}};
  std::vector<Needle> needles = secrets.needles()->all();
  EXPECT_TRUE(secrets.insert({{"x.a.test"}, 80}, head, needles).empty());
  EXPECT_EQ(secrets.insert({{"x.a.test"}, 443}, head, needles).size(), 1);
  EXPECT_EQ(head.text(), fmt::format("GET /{0} HTTP/1.1\r\nHost: {0}\r\nX-Key: {1}\r\n\r\n",
                                     placeholder, values[0]));
  for (const char* echoed : {"real%2F%22value%22", R"(real\/\"value\")", R"(real/\"value\")"})
    EXPECT_TRUE(Scrubber(NeedleSet(needles)).whole(echoed).starts_with("cordon-KEY")) << echoed;
}

TEST(Scrubber, FindsALongNeedleAtEveryOffset) {
  const std::string secret = "sk-0123456789abcdefghij";
  const NeedleSet needles({make_needle(secret, "#"), make_needle(secret + secret + "!", "#")});
  for (size_t before = 0; before < 100; ++before) {
    for (const size_t after : {0, 1, 200}) {
      const std::string text = std::string(before, ' ') + secret + std::string(after, ' ');
      EXPECT_EQ(Scrubber(needles).whole(text + text).find("sk-"), std::string::npos) << before;
    }
  }
}

TEST(Scrubber, ReleasesEachMessageOfAStreamWhole) {
  const NeedleSet needles({make_needle("secret", "XXXXXX")});
  for (const auto& [framing, prefix] : {std::pair{MessageScrubber::Framing::grpc, "\0\0\0\0\x09"s},
                                        {MessageScrubber::Framing::aws_events, "\0\0\0\x0d"s}}) {
    for (const size_t size : {1, 4, 100}) {
      EXPECT_EQ(in_pieces(MessageScrubber(needles, framing),
                          fmt::format("{0}secretsec{0}secsecret", prefix), size),
                fmt::format("{0}XXXXXXsec{0}secXXXXXX", prefix));
    }
  }
  EXPECT_FAILS(MessageScrubber(needles, MessageScrubber::Framing::grpc).feed("\1\0\0\0\1x"s),
               "compressed");
}

TEST(Http, ABodyIsFramedAfreshWithoutExtensionsOrTrailers) {
  std::string_view bytes =
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nHost: "
      "b\r\n\r\nnext";
  MessageReader request(MessageReader::Kind::request);
  EXPECT_EQ(request.feed(bytes), "");
  EXPECT_EQ(request.framed(request.feed(bytes)), "3\r\nabc\r\n0\r\n\r\n");
  EXPECT_EQ(request.head().count("host"), 0);
  EXPECT_EQ(bytes, "next");
}

std::string question(const std::string& labels, char type = 1) {
  return "id\x01\0\0\x01\0\0\0\0\0\0"s + labels + "\0\0"s + type + "\0\x01"s;
}

TEST(Dns, AnswersWithOneRecordOrNone) {
  const guest::DnsQuestion asked = guest::parse_dns_question(question("\1A\4test")).value();
  EXPECT_EQ(asked.name, "a.test");
  EXPECT_TRUE(guest::dns_answer(asked, kLoopback4).ends_with("\0\x04\x7f\0\0\x01"s));
  EXPECT_EQ(guest::dns_answer(asked, std::nullopt).substr(0, 8), "id\x85\x83\0\x01\0\0"s);
  const guest::DnsQuestion for_six = guest::parse_dns_question(question("\1A\4test", 28)).value();
  EXPECT_EQ(guest::dns_answer(for_six, kLoopback4).substr(0, 8), "id\x85\x80\0\x01\0\0"s);
  EXPECT_EQ(guest::parse_dns_question(question("\6a.test")).value().name, "");
  EXPECT_FALSE(guest::parse_dns_question(question("\xc0\x0c")));
  for (size_t size = 0; size < asked.packet.size(); ++size)
    EXPECT_FALSE(guest::parse_dns_question(asked.packet.substr(0, size)));
}

TEST(Dns, SyntheticAddressesAreStableAndBounded) {
  guest::SyntheticAddresses synthetic_addresses(protocol::kSyntheticRange);
  const Address first = synthetic_addresses.address_for("first");
  EXPECT_EQ(synthetic_addresses.address_for("first"), first);
  EXPECT_EQ(synthetic_addresses.name_at(first), "first");
  for (size_t number = 0; number < guest::SyntheticAddresses::kMaxNames; ++number)
    synthetic_addresses.address_for(std::to_string(number));
  EXPECT_EQ(synthetic_addresses.all().size(), guest::SyntheticAddresses::kMaxNames);
  EXPECT_FALSE(synthetic_addresses.name_at(first));
}

}  // namespace
}  // namespace cordon::gateway
