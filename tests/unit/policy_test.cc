#include "policy/policy.h"

#include <linux/capability.h>

#include "policy/sandbox_name.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "policy/variables.h"
#include "support.h"

namespace cordon::policy {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using Variables = std::vector<Variable>;

constexpr uint64_t kMiB = 1 << 20;

TEST(Units, SizesAreReadAsPeopleWriteThem) {
  for (const char* text : {"512M", "512m", "512 MB", "512MiB", "512Mi", " 0.5g ", "536870912"}) {
    EXPECT_EQ(parse_size(text), 512 * kMiB) << text;
  }
  EXPECT_EQ(parse_size("1T"), kMiB * kMiB);
  EXPECT_EQ(format_size(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(format_size(1023), "1023 bytes");
}

TEST(Units, BadSizesAreRefused) {
  for (const char* text : {"", "M", "-1", "1,5G", "1.2.3M", "5X", "5MBs", "1e9", "1G1M", "inf"}) {
    EXPECT_FAILS(parse_size(text), "is not a size") << text;
  }
  EXPECT_FAILS(parse_size("0"), "more than zero");
  EXPECT_FAILS(parse_size("99999999999T"), "too large");
}

TEST(Units, DurationsAddUpTheirParts) {
  EXPECT_EQ(parse_duration("90"), 90s);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("5 min"), 5min);
  EXPECT_EQ(parse_duration("0.25S"), 250ms);
  for (const char* text : {"1ms", "1500ms", "90s", "5m", "2h", "3d"}) {
    EXPECT_EQ(format_duration(parse_duration(text)), text);
  }
}

TEST(Units, BadDurationsAreRefused) {
  for (const char* text : {"", "s", "-5s", "1h30", "5 weeks", "1:30"}) {
    EXPECT_FAILS(parse_duration(text), "is not a duration") << text;
  }
  EXPECT_FAILS(parse_duration("0s"), "at least 1ms");
  EXPECT_FAILS(parse_duration("99999999d"), "too long");
}

TEST(Units, CountsStayInRange) {
  EXPECT_EQ(parse_cpus("0.5"), 500);
  EXPECT_EQ(format_cpus(2500), "2.5");
  EXPECT_EQ(parse_process_count(" 64 "), 64);
  for (const char* text : {"", "0", "-1", "2x", "9000000"}) {
    EXPECT_FAILS(parse_cpus(text), "not a number of processors") << text;
    EXPECT_FAILS(parse_process_count(text), "not a whole number") << text;
  }
}

TEST(Variables, AFlagsValueIsTakenAsItStands) {
  EXPECT_EQ(parse_variable("A"), (Variable{"A", std::nullopt}));
  EXPECT_EQ(parse_variable("A="), (Variable{"A", ""}));
  EXPECT_EQ(parse_variable("A= \"b=c\" # d"), (Variable{"A", " \"b=c\" # d"}));
  EXPECT_FAILS(parse_variable("=b"), "expected NAME");
}

TEST(Variables, FilesAreReadAsEditorsSaveThem) {
  for (const char* text :
       {"A=1\nB=2\n", "A=1\nB=2", "A=1\r\nB=2\r\n", "A=1\rB=2\r", "\uFEFFA=1\nB=2",
        "# note\n\n  A = 1  # note\n\t\nexport B='2' # note\n"}) {
    EXPECT_EQ(parse_variable_file(text, ".env"), (Variables{{"A", "1"}, {"B", "2"}})) << text;
  }
  EXPECT_EQ(parse_variable_file("", ".env"), Variables{});
}

TEST(Variables, QuotesAreHonouredAndNothingIsExpanded) {
  const char* text = R"(A="x\n\"y\" # z"
B='x\n'
C="two
lines"
D=$HOME#1
E=
F)";
  const Variables expected = {{"A", "x\n\"y\" # z"}, {"B", "x\\n"}, {"C", "two\nlines"},
                              {"D", "$HOME#1"},      {"E", ""},     {"F", std::nullopt}};
  EXPECT_EQ(parse_variable_file(text, ".env"), expected);
}

TEST(Variables, TheDialectsOfDotenvAndComposeAreRead) {
  for (const auto& [line, value] : std::vector<std::pair<std::string, std::string>>{
           {"A=`room #4` # why", "room #4"},
           {"A=`it's \"x\"\n\\n`", "it's \"x\"\n\\n"},
           {R"(A=`a\`b`)", "a`b"},
           {"A=`date`.log", "`date`.log"},
           {"A=`open", "`open"},
           {R"(A='Let\'s go')", "Let's go"},
           {R"(A='\'q\'')", "'q'"},
           {R"(A='C:\dir\')", R"(C:\dir\)"},
           {"A: dev # why", "dev"},
           {"A : \"x=y\"", "x=y"},
           {"A: http://a.test/?b=c", "http://a.test/?b=c"},
           {"A=b: c", "b: c"},
           {"A:", ""},
       }) {
    EXPECT_EQ(parse_variable_file(line + "\nB=2", ".env"), (Variables{{"A", value}, {"B", "2"}}))
        << line;
  }
}

TEST(Variables, AMistakeNamesItsLineAndNeverItsValue) {
  for (const std::string line :
       {"B=\"decoy", "B='decoy' x", "B=“decoy”", "B C=decoy", "https://decoy"}) {
    const std::string error =
        error_of([&] { return parse_variable_file("A=1\r\n" + line, ".env"); });
    EXPECT_TRUE(contains(error, ".env, line 2: ")) << line;
    EXPECT_FALSE(contains(error, "decoy"));
  }
  EXPECT_FAILS(parse_variable_file("A\0=\0"sv, ".env"), "save it as UTF-8");
}

TEST(SandboxNames, AreSafeAsFileNamesAndShellWords) {
  EXPECT_EQ(SandboxName("9a.b_c-d").text(), "9a.b_c-d");
  EXPECT_EQ(SandboxName(std::string(64, 'a')).text().size(), 64);
  for (const std::string& text : Strings{"", "..", "-a", "a/b", "a b", "é", std::string(65, 'a')}) {
    EXPECT_FAILS(SandboxName{text}, "is not a sandbox name") << text;
  }
}

TEST(SandboxNames, EveryWorkspaceHasAStableOne) {
  // The published FNV-1a value of "foobar".
  EXPECT_EQ(SandboxName::default_for("foobar").text(), "foobar-bf9cf968");
  EXPECT_NE(SandboxName::default_for("/a/app"), SandboxName::default_for("/b/app"));
  EXPECT_EQ(SandboxName::after("/a/.my app", "1").text(), "myapp-1");
  EXPECT_EQ(SandboxName::after("/a/日本", "1").text(), "project-1");
  EXPECT_EQ(SandboxName::after(std::string(200, 'a'), "1").text(), std::string(32, 'a') + "-1");
}

Policy policy_from(const std::vector<std::pair<std::string, std::string>>& values) {
  Policy policy;
  for (const auto& [key, value] : values) {
    for (const Setting& setting : policy_settings()) {
      if (setting.option == key) setting.apply(policy, value);
    }
  }
  return policy;
}

TEST(Settings, ALaterValueWinsAndListsAddUp) {
  const Policy policy = policy_from({{"memory", "1G"},
                                     {"memory", "8M"},
                                     {"mode", "ReadOnly"},
                                     {"ro", "a"},
                                     {"ro", "b"},
                                     {"rw", "c"},
                                     {"cap-add", "net_raw"},
                                     {"cap-add", "CAP_CHOWN"}});
  EXPECT_EQ(policy.limits.memory, 8 * kMiB);
  EXPECT_EQ(policy.mode, WorkspaceMode::readonly);
  EXPECT_EQ(policy.read_only, (Strings{"a", "b"}));
  EXPECT_EQ(policy.read_write, Strings{"c"});
  EXPECT_EQ(policy.capabilities, 1U << CAP_NET_RAW | 1U << CAP_CHOWN);
}

TEST(Settings, BadValuesAreRefused) {
  EXPECT_FAILS(policy_from({{"memory", "512"}}), "at least 4M");
  EXPECT_FAILS(policy_from({{"mode", "fast"}}), "is not a mode");
  EXPECT_FAILS(policy_from({{"cap-add", "FLY"}}), "is not a capability");
  EXPECT_FAILS(policy_from({{"rw", ""}}), "the path is empty");
}

}  // namespace
}  // namespace cordon::policy
