// The network's decisions, with no packet sent.
#include "policy/access.h"

#include "plan/host/mirrors.h"
#include "policy/address_kind.h"
#include "policy/presets.h"
#include "policy/upstream.h"
#include "support.h"

namespace cordon::policy {
namespace {

NetworkAccess allowing(const Strings& allow, const Strings& deny = {},
                       NetworkMode mode = NetworkMode::allowlist) {
  NetworkAccess access{mode};
  for (const std::string& rule : allow) access.allow.push_back(parse_rule(rule));
  for (const std::string& rule : deny) access.deny.push_back(parse_rule(rule));
  return access;
}

Destination to(std::string_view text) { return parse_destination(text, 443).value(); }
Address address(std::string_view text) { return parse_host(text).value().address; }
bool opens(const NetworkAccess& access, std::string_view text) {
  return !access.check_connection(to(text));
}

bool passes(const NetworkAccess& access, const std::string& method, std::string_view path) {
  const std::optional<RequestPath> parsed = parse_request_path(path);
  return parsed && !access.check_request(to("a.test"), {method, *parsed});
}

constexpr auto kMetadata = std::to_array<std::string_view>(
    {"169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "192.0.0.192",
     "[fd00:ec2::254]", "[::ffff:169.254.169.254]", "[64:ff9b::a9fe:a9fe]", "[2002:a9fe:a9fe::1]"});
constexpr auto kNear = std::to_array<std::string_view>({"10.0.0.1",       "172.16.0.1",
                                                        "172.31.255.255", "192.168.1.1",
                                                        "100.64.0.1",     "198.18.0.1",
                                                        "127.0.0.1",      "127.255.0.9",
                                                        "0.0.0.0",        "169.254.1.1",
                                                        "224.0.0.1",      "255.255.255.255",
                                                        "[::1]",          "[::]",
                                                        "[fe80::1]",      "[fc00::1]",
                                                        "[ff02::1]",      "[::ffff:10.0.0.1]",
                                                        "[::127.0.0.1]",  "[64:ff9b::7f00:1]",
                                                        "[64:ff9b:1::1]", "[2002:c0a8:101::1]",
                                                        "[2001:0:1::1]"});

TEST(Access, NothingWideReachesANearOrMetadataAddress) {
  for (const NetworkAccess& access :
       {allowing({}, {}, NetworkMode::internet), allowing({"a.test", "0.0.0.0/0", "[::/0]"})}) {
    for (const auto list : {std::span<const std::string_view>(kMetadata), {kNear}}) {
      for (const std::string_view near : list) {
        EXPECT_FALSE(opens(access, near)) << near;
        EXPECT_TRUE(access.check_address(to("a.test"), address(near))) << near;
      }
    }
    for (const char* remote :
         {"9.255.255.255", "11.0.0.0", "172.32.0.0", "100.128.0.0", "[2600::1]"}) {
      EXPECT_TRUE(opens(access, remote)) << remote;
      EXPECT_FALSE(access.check_address(to("a.test"), address(remote))) << remote;
    }
  }
}

TEST(Access, AMetadataAddressNeedsARuleToItselfAndIsNeverSuggested) {
  NetworkAccess ranges = allowing({"a.test", "169.254.0.0/16", "100.64.0.0/10", "[fc00::/7]"});
  ranges.allow[0].may_be_private = true;
  EXPECT_TRUE(opens(ranges, "169.254.1.1"));
  EXPECT_FALSE(ranges.check_address(to("a.test"), address("10.0.0.1")));
  for (const std::string_view each : kMetadata) {
    EXPECT_EQ(kind_of(address(each)), AddressKind::metadata) << each;
    EXPECT_EQ(ranges.check_connection(to(each)).value().remedy(), "");
    EXPECT_EQ(ranges.check_address(to("a.test"), address(each)).value().remedy(), "");
    EXPECT_TRUE(opens(allowing({std::string(each)}), each));
  }
}

TEST(Access, AddHostPermitsOneAddressForOneName) {
  NetworkAccess access = allowing({"a.test", "b.test"});
  access.pinned = {parse_pinned_host("A.test=10.0.0.5")};
  EXPECT_FALSE(access.check_address(to("a.test"), address("10.0.0.5")));
  EXPECT_TRUE(access.check_address(to("a.test"), address("10.0.0.6")));
  EXPECT_TRUE(access.check_address(to("b.test"), address("10.0.0.5")));
  access.deny = {parse_rule("10.0.0.0/8")};
  EXPECT_TRUE(access.check_address(to("a.test"), address("10.0.0.5")));
}

TEST(Access, HostsAndPorts) {
  const NetworkAccess access =
      allowing({"a.test", "*.b.test:22", "10.1.2.3/16:80-81", "[fd00::]/8:*"});
  for (const char* each :
       {"A.TEST.:80", "a.test:443", "x.y.b.test:22", "10.1.255.1:81", "[fd12::1]:9"})
    EXPECT_TRUE(opens(access, each)) << each;
  for (const char* each : {"a.test:22", "xa.test", "x.a.test", "a.test.evil", "b.test:22",
                           "xb.test:22", "x.b.test:443", "10.2.0.1:80", "10.1.0.1:82"}) {
    EXPECT_FALSE(opens(access, each)) << each;
  }
  EXPECT_FALSE(opens(allowing({}), "a.test"));
}

TEST(Access, ADenialWithoutAPortClosesThemAll) {
  const NetworkAccess access =
      allowing({"*.test:*"}, {"a.test", "b.test:22", "9.9.9.0/24"}, NetworkMode::internet);
  for (const char* each :
       {"a.test:9", "b.test:22", "9.9.9.9:1", "[::ffff:9.9.9.9]", "[64:ff9b::909:909]"})
    EXPECT_FALSE(opens(access, each)) << each;
  EXPECT_TRUE(opens(access, "b.test"));
  EXPECT_TRUE(access.check_lookup("a.test"));
  EXPECT_FALSE(access.check_lookup("b.test"));
}

TEST(Access, Requests) {
  const NetworkAccess access =
      allowing({"GET,HEAD a.test/v1/**", "POST a.test/u/*/x"}, {"a.test/v1/key"});
  EXPECT_TRUE(access.intercepts_tls(to("a.test")));
  EXPECT_TRUE(passes(access, "HEAD", "/v1"));
  EXPECT_TRUE(passes(access, "POST", "/u/7/x"));
  EXPECT_FALSE(passes(access, "get", "/v1/a"));
  for (const char* path : {"/u/7/8/x", "/u/7%2F8/x", "/u/7\\8/x", "/u//x", "/v1/a"})
    EXPECT_FALSE(passes(access, "POST", path)) << path;
  for (const char* path :
       {"/v1/key", "/v1/key/", "/v1/KEY", "/v1/key;x", "/v1/%6Bey", "/v1/%256Bey", "/v1/key%20",
        "/V1/a", "/v1%2Fa", "/v1/%c0%ae", "/v1/%", "/v1/a#b", "v1"}) {
    EXPECT_FALSE(passes(access, "GET", path)) << path;
  }
  EXPECT_FALSE(allowing({"a.test", "GET a.test/v1"}).intercepts_tls(to("a.test")));
}

TEST(Access, EveryRemedyWorks) {
  for (const char* each : {"a.test:80", "a.test:5432", "10.0.0.1:80", "[fd00::1]:22"}) {
    const Denial denial = allowing({}).check_connection(to(each)).value();
    EXPECT_TRUE(opens(allowing({denial.value}), each)) << denial.value;
  }
  const Request request{"PUT", parse_request_path("/8/it's[a]").value()};
  for (const std::string each : {"a.test:443", "10.0.0.1:443"}) {
    const Denial denial = allowing({"GET " + each}).check_request(to(each), request).value();
    EXPECT_FALSE(allowing({denial.value}).check_request(to(each), request)) << denial.value;
    EXPECT_TRUE(contains(denial.remedy(), "it'\\''s"));
  }
}

TEST(Names, AreNormalisedOrRefused) {
  EXPECT_EQ(normal_name("XN--Bcher-kva.Test."), "xn--bcher-kva.test");
  for (const std::string& bad :
       Strings{"", ".", "a..b", ".a", "a.b..", "a b", "a\n", std::string("a\0b", 3), "bü.test",
               "a/b", "a@b", "127.1", "2130706433", "0x7f000001", "1.2.3.04", "-a",
               std::string(64, 'a') + ".test"}) {
    EXPECT_FALSE(parse_host(bad)) << bad;
  }
}

TEST(Rules, ABadOneLeavesTheListAsItWas) {
  RuleList list;
  list.add("a.test");
  for (const char* bad :
       {"", "*", "a.*.test", "*a.test", "a.test:0", "a.test:65536", "a.test:9-8",
        "a.test:", "10.0.0.0/33", "::1", "[a.test]", "[::1", "get a.test", "a.test b.test",
        "a.test,b.test", "a.test/x?y", "a.test/../x", "@nothing", "http://a.test"}) {
    EXPECT_NE(error_of([&] { list.add(bad); }), "") << bad;
  }
  EXPECT_EQ(list.rules.size(), 1);
}

TEST(Rules, EveryPresetParses) {
  for (const Preset& preset : kPresets) {
    RuleList list;
    list.add(preset.name);
    const bool is_configured =
        preset.name == "@npm" || preset.name == "@apt" || preset.name == "@conda";
    EXPECT_EQ(list.rules.empty(), is_configured);
    EXPECT_EQ(list.tools.size(), preset.follows_settings ? 1 : 0);
    EXPECT_TRUE(preset.follows_settings || !is_configured);
  }
}

TEST(Mirrors, AptSourcesInBothFormats) {
  const auto hosts = plan::parse_apt_sources(
      "deb [arch=amd64] https://ada:pw@one.test/d stable main\n# deb http://off.test/ x y\n\n"
      "Types: deb\nURIs: http://two.test:81/\n http://three.test\nX-Home: http://no.test\n\n"
      "URIs: http://off.test\nEnabled: no\n");
  EXPECT_EQ(hosts, (std::vector{to("one.test"), to("two.test:81"), to("three.test:80")}));
}

TEST(Upstream, Exceptions) {
  const UpstreamProxies proxies{.exceptions = "a.test, .b.test,c.test:22,10.0.0.0/8,::1"};
  for (const char* each : {"a.test", "x.a.test", "b.test", "c.test:22", "10.1.1.1", "[::1]"})
    EXPECT_TRUE(proxies.bypasses_proxy(to(each))) << each;
  for (const char* each : {"xa.test", "c.test", "11.1.1.1"})
    EXPECT_FALSE(proxies.bypasses_proxy(to(each))) << each;
}

}  // namespace
}  // namespace cordon::policy
