// Rules and files, which a cloned repository may bring.
#include <algorithm>

#include "base/glob.h"
#include "policy/policy_file.h"
#include "policy/variables.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

// A line each: two rules, a destination, a method and a path.
void rules(std::string_view input) {
  const policy::Rule outer = policy::parse_rule(take_part(input));
  const policy::Rule inner = policy::parse_rule(take_part(input));
  const std::optional<policy::Destination> to = policy::parse_destination(take_part(input), 443);
  const std::string method(take_part(input));
  const std::optional<policy::RequestPath> path = policy::parse_request_path(input);
  if (!to || !path) return;
  REQUIRE(policy::parse_destination(to->text()) == to);
  REQUIRE(policy::parse_request_path(path->normal).value().normal == path->normal);
  const policy::Request request{method, *path};
  if (inner.admits(request)) REQUIRE(inner.catches(request));
  if (outer.covers(inner) && inner.opens(*to) && inner.admits(request))
    REQUIRE(outer.opens(*to) && outer.admits(request));
}

Strings rules_seeds() {
  return {"*.test/a/**\nGET,PUT api.test:443/a/*/c\napi.test\nGET\n/a/%62;x/./c",
          "10.0.0.0/8:1-99\n10.1.0.0/16:80\n10.1.2.3:80\nGET\n/",
          "[::1/64]:*\n[::1]:80\n[::1]:80\nPUT\n/"};
}

void patterns(std::string_view input) {
  const std::string pattern(take_part(input));
  const std::string text(take_part(input, '\0'));
  glob_matches(pattern, text);
  REQUIRE(glob_matches(escape_glob(text), text));
  policy::match_command({policy::parse_command_pattern(pattern)}, text);
}

Strings patterns_seeds() {
  return {"/a/**/[b-d]*.?\n/a/x/y/c1.e", "git push\nA=1 sudo sh -c \"echo `a` $(git 'push')\" <<E"};
}

// What `init` and `learn` write must read back as the same.
void policy(std::string_view input) {
  const policy::PolicyFile file = policy::parse_policy_file(input, "cordon.toml");
  std::vector<policy::PolicyLine> lines;
  lines.reserve(file.assignments.size());
  for (const policy::Assignment& each : file.assignments) lines.push_back({each});
  const policy::PolicyFile again =
      surely([&] { return policy::parse_policy_file(policy::format_policy(lines), "again"); });
  for (const policy::Assignment& each : file.assignments) {
    REQUIRE(std::ranges::any_of(again.assignments, [&](const policy::Assignment& other) {
      return other.setting == each.setting && other.value == each.value;
    }));
  }
}

Strings policy_seeds() {
  return {
      "risk = 'low'\ntrace = true\nimage = 'a/b:1'\n[backend-option]\nhost = 'h'\n"
      "[files]\nmode = 'copy'\nhide = ['*.env']\nro = ['~/a']\nseed = ['~/b=c']\nhome = 'h'\n",
      "[process]\nenv = ['A=1']\ncap-add = ['CHOWN']\nuser = 'root'\n[commands]\ndeny = ['rm']\n"
      "[limits]\nmemory = '1.5G'\ncpus = 0.5\npids = 9\ntimeout = '1h30m'\n",
      "[network]\nallow = ['@npm', 'GET a.test/b/**']\nsecret = ['K@a.test']\nhost-port = [80]\n"
      "secret-from = ['K=file:k']\nadd-host = ['a.test=10.0.0.1']\npublish = ['81:80']\n"};
}

void variables(std::string_view input) {
  for (const policy::Variable& each : policy::parse_variable_file(input, ".env")) {
    REQUIRE(!each.name.empty() && each.name.find('=') == std::string::npos);
    REQUIRE((each.name + each.value.value_or("")).find('\0') == std::string::npos);
  }
}

Strings variables_seeds() {
  return {"\xef\xbb\xbf# a\r\nexport A=1 # b\nB=\"c\\n\nd\"\nC='e'\nD\nE: `f`\nF='\\'g'\n"};
}

const Registration kPolicies[] = {{"rules", {rules, rules_seeds}},
                                  {"patterns", {patterns, patterns_seeds}},
                                  {"policy", {policy, policy_seeds}},
                                  {"variables", {variables, variables_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
