#include "policy/policy_file.h"

#include <algorithm>

#include "policy/profiles.h"
#include "policy/settings.h"
#include "support.h"

namespace cordon::policy {
namespace {

TEST(PolicyFile, AnErrorGivesTheLineAndTheCause) {
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"[files]\nhid = []", "p:2: unknown key 'hid'; did you mean 'hide'?"},
           {"[process]\nallow_nesting = true", "did you mean 'allow-nesting'?"},
           {"[limits]\r\n\r\nMemory = '1G'", "p:3: unknown key 'Memory'; did you mean 'memory'?"},
           {"\n[$files]", "p:2: "},
           {"\xc3\xa9 = 1", "p:1: "},
           {"a = [}", "p:1: "},
           {"allow = []", "did you mean 'allow' under [network]?"},
           {"[files]\ntrace = true", "at the top"},
           {"network = 'public'", "did you mean 'mode' under [network]?"},
           {"[network]\nmod = 'none'", "did you mean 'mode'?"},
           {"[Network]\nask = true", "unknown table [Network]; did you mean [network]?"},
           {"[[files]]\nro = []", "p:1: unknown table [[files]]; did you mean [files]?"},
           {"[[netwrok]]", "did you mean [network]?"},
           {"[backend-options]", "did you mean [backend-option]?"},
           {"[filesystem]", "did you mean [files]?"},
           {"[resources]\nmemory = '1G'", "did you mean [limits]?"},
           {"[env]\nA = 'b'", "unknown table [env]; 'env' is a key under [process]"},
           {"[zzz]",
            "there are [files], [process], [network], [git], [agent], [limits], [commands], "
            "[backend-"},
           {"[network]\nendpoint = ['A@a.test:443']", "without a port"},
           {"[network]\nendpoint = ['A@a.test if $B']", "VAR@HOST if VAR"},
           {"[network]\nendpoint-arg = ['--url=$A']", "a program's name"},
           {"[files.more]\nro = []", "p:1: unknown key 'more'"},
           {"[limits]\nmemory = 512M", "text goes in quotes"},
           {"[limits]\nmemory = 512", "p:2: memory: 512 bytes is too little"},
           {"[limits]\nmemory = ['1G']", "expected one SIZE"},
           {"[limits]\ncpus = nan", "not a number"},
           {"[files]\nro = [“a”]", "p:2: it has a typographic quote"},
           {"[files]\nro = [\n'a',\n1]", "p:4: ro: expected a list"},
           {"[files]\nro = [\"a\\u0000b\"]", "NUL"},
           {"[files]\nro = ['a']\nro = ['b']", "give each table and key once"},
           {"[files]\nro = ['caf\xe9']", "not UTF-8"},
           {std::string("\xff\xfet\0r\0", 6), "UTF-16"},
           {"trace = 'false'", "true or false"},
           {"[network]\nallow = ['https://a.test/v1/']", "write it as a.test:443/v1/**"},
           {"[network]\nsecret = ['A@https://a.test']", "not a URL; write it as a.test:443"},
           {"tty = true", "give --tty on the command line"},
           {"[network]\nallow = ['https://Example.com/']", "write it as example.com:443"},
       }) {
    EXPECT_FAILS(parse_policy_file(text, "p"), words);
  }
}

TEST(PolicyFile, EverySettingIsAKeyThatCanBeWrittenAndReadBack) {
  const Strings samples = {
      "true", "staged",      "none",     "low",        "NET_RAW",         "64M",
      "80",   "~/a=\"b\\\n", "A@a.test", "A=env:B",    "a.test=10.0.0.1", "a --b=$C",
      "npm",  "~/a.json",    "~/a=$B",   "A=aws-sigv4"};
  for (const Setting& setting : policy_settings()) {
    size_t taken = 0;
    for (const std::string& value : setting.is_switch() ? Strings{"true", "false"} : samples) {
      const Assignment given{&setting, value};
      if (!error_of([&] { Policy().assign(given); }).empty()) continue;
      const PolicyFile file = parse_policy_file(format_policy({{given, "a\nremark"}}), "p");
      ASSERT_EQ(file.assignments.size(), 1) << setting.key;
      EXPECT_EQ(file.assignments[0].setting, &setting);
      EXPECT_EQ(file.assignments[0].value, value);
      ++taken;
    }
    EXPECT_GT(taken, 0) << setting.key;
  }
}

TEST(PolicyFile, EveryProfileHasHostsAndAKeyAndSharesOnlyItsLogin) {
  EXPECT_EQ(built_in_profiles().size(), 8);
  for (const Profile& profile : built_in_profiles()) {
    Policy policy;
    for (const Assignment& each : parse_policy_file(profile.text, "p").assignments)
      policy.assign(each);
    EXPECT_FALSE(policy.home);
    EXPECT_TRUE(!policy.agent.login || policy.agent.login->text() == profile.name);
    EXPECT_FALSE(policy.network.allow.empty() || policy.network.secrets.empty()) << profile.name;
  }
}

TEST(PolicyFile, ARuleCoversOnlyWhatItAllows) {
  const auto covers = [](const char* outer, const char* inner) {
    return parse_rule(outer).covers(parse_rule(inner));
  };
  for (const auto& [outer, inner] : std::vector<std::pair<const char*, const char*>>{
           {"*.a.test", "b.a.test"},
           {"*.a.test", "*.b.a.test"},
           {"a.test", "a.test:443"},
           {"a.test:*", "a.test"},
           {"a.test:10-20", "a.test:12-14"},
           {"a.test", "GET a.test/x"},
           {"GET,PUT a.test", "PUT a.test"},
           {"a.test/v1/**", "a.test/v1/x/*"},
           {"a.test/*/x", "a.test/y/x"},
           {"10.0.0.0/8:22", "10.1.2.3:22"},
           {"0.0.0.0/0:443", "8.0.0.0/8:443"},
       }) {
    EXPECT_TRUE(covers(outer, inner) && covers(outer, outer)) << outer << " " << inner;
    EXPECT_FALSE(covers(inner, outer)) << outer << " " << inner;
  }
  EXPECT_FALSE(covers("*.a.test", "a.test"));
  EXPECT_FALSE(covers("*.a.test", "evila.test"));
  EXPECT_FALSE(covers("a.test", "a.test:80-443"));
  EXPECT_FALSE(covers("a.test/v1/*", "a.test/v1/**"));
  EXPECT_FALSE(covers("a.test/v1/**", "a.test/v10/*"));
  EXPECT_FALSE(covers("0.0.0.0/0:80", "10.0.0.5:80"));
  EXPECT_FALSE(covers("169.254.0.0/16:80", "169.254.169.254:80"));
}

}  // namespace
}  // namespace cordon::policy
