// The instructions that change only an image's settings.
#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "dockerfile/scope.h"
#include "policy/units.h"

namespace cordon::dockerfile {
namespace {

// Each addition searches the members, so their number bounds the time.
constexpr size_t kMaxMembers = 2000;

void add_member(Scope& scope, std::string_view group, const std::string& key, Json value) {
  Json& members = scope.settings.member(group);
  if (members.members().size() >= kMaxMembers) fail("the image has too many {}", group);
  members.set(key, std::move(value));
}

// NAME=VALUE..., or the older NAME VALUE. All are expanded before any is set.
TextPairs read_pairs(const Instruction& instruction, const Scope& scope) {
  const Strings words = split_words(instruction.arguments, scope.escape);
  TextPairs pairs;
  if (words.front().find('=') == std::string::npos) {
    const auto [name, value] = split_first(instruction.arguments);
    if (value.empty()) fail("write {} NAME=VALUE", instruction.keyword);
    pairs.emplace_back(scope.expand(name), scope.expand(value));
  } else {
    for (const std::string& word : words) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) fail("write NAME=VALUE, and not {}", word);
      pairs.emplace_back(scope.expand(word.substr(0, equals)),
                         scope.expand(word.substr(equals + 1)));
    }
  }
  for (const auto& [name, value] : pairs) {
    if (name.empty()) fail("a name in {} is empty", instruction.keyword);
  }
  return pairs;
}

Strings read_command(const Instruction& instruction, const Scope& scope) {
  const std::optional<Strings> words = parse_exec_form(instruction.arguments);
  return words ? *words : scope.with_shell(instruction.arguments);
}

Json list_or_null(const Strings& words) { return words.empty() ? Json() : Json(words); }

// [[ADDRESS:]HOSTPORT:]PORT[-PORT][/PROTOCOL], of which the host's part is dropped.
void expose_ports(std::string_view written, Scope& scope) {
  std::string_view ports = written.substr(written.rfind(':') + 1);
  const size_t slash = std::min(ports.find('/'), ports.size());
  const std::string protocol =
      slash + 1 < ports.size() ? lower_case(ports.substr(slash + 1)) : "tcp";
  ports = ports.substr(0, slash);
  const auto first = parse_number<uint16_t>(ports.substr(0, ports.find('-')));
  const auto last = parse_number<uint16_t>(ports.substr(ports.find('-') + 1));
  if (!first || !last || *first > *last ||
      (protocol != "tcp" && protocol != "udp" && protocol != "sctp"))
    fail("'{}' is not a port, such as 80 or 53/udp", written);
  // A range may have every port, so this appends, and removes the duplicates in one pass.
  Fields all = scope.settings["ExposedPorts"].members();
  for (unsigned port = *first; port <= *last; ++port)
    all.emplace_back(fmt::format("{}/{}", port, protocol), Fields());
  scope.spend(all.size() * sizeof(Fields::value_type));
  std::ranges::sort(all, {}, &Fields::value_type::first);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  scope.settings.set("ExposedPorts", std::move(all));
}

void check_signal(const std::string& written) {
  if (parse_number<uint8_t>(written).value_or(0) != 0) return;
  std::string name = lower_case(written);
  if (name.starts_with("sig")) name.erase(0, 3);
  if (name.starts_with("rtmin") || name.starts_with("rtmax") || name == "io") return;
  for (int number = 1; number < NSIG; ++number) {
    const char* known = sigabbrev_np(number);
    if (known != nullptr && lower_case(known) == name) return;
  }
  fail("'{}' is not a signal", written);
}

Json read_health_check(const Instruction& instruction, Options& options) {
  const auto [kind, command] = split_first(instruction.arguments);
  if (lower_case(kind) == "none" && command.empty()) return {{"Test", Strings{"NONE"}}};
  const std::optional<Strings> words = parse_exec_form(command);
  if (lower_case(kind) != "cmd" || command.empty() || words == Strings())
    fail("write HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE");
  Strings test = words.value_or(Strings{std::string(command)});
  test.insert(test.begin(), words ? "CMD" : "CMD-SHELL");
  Json check{{"Test", test}};
  for (const auto& [option, key] :
       {std::pair("interval", "Interval"), std::pair("timeout", "Timeout"),
        std::pair("start-period", "StartPeriod"), std::pair("start-interval", "StartInterval")}) {
    const std::string value = options.take(option).value_or("");
    if (value.find_first_not_of("0.hms") != std::string::npos)
      check.set(key, std::chrono::nanoseconds(policy::parse_duration(value)).count());
  }
  const std::optional<uint16_t> retries =
      parse_number<uint16_t>(options.take("retries").value_or("0"));
  if (!retries) fail("HEALTHCHECK --retries takes a number");
  if (*retries > 0) check.set("Retries", *retries);
  return check;
}

void add_volumes(const Instruction& instruction, Scope& scope) {
  for (const std::string& word :
       parse_exec_form(instruction.arguments).value_or(split_fields(instruction.arguments))) {
    const std::string path = scope.expand(trim(word));
    if (path.empty()) fail("a volume's path is empty");
    add_member(scope, "Volumes", path, Fields());
  }
}

}  // namespace

void set_variable(Scope& scope, const std::string& name, const std::string& value) {
  Strings environment = scope.settings.texts("Env");
  const std::string start = name + "=";
  const auto known = std::ranges::find_if(
      environment, [&](const std::string& each) { return each.starts_with(start); });
  (known != environment.end() ? *known : environment.emplace_back()) = start + value;
  for (const std::string& each : environment) scope.spend(sizeof(std::string) + each.size());
  scope.settings.set("Env", environment);
  scope.variables[name] = value;
}

void apply_setting(const Instruction& instruction, Scope& scope) {
  const std::string& keyword = instruction.keyword;
  Json& settings = scope.settings;
  Options options(instruction);
  if (keyword == "ENV") {
    for (const auto& [name, value] : read_pairs(instruction, scope))
      set_variable(scope, name, value);
  } else if (keyword == "LABEL") {
    for (const auto& [name, value] : read_pairs(instruction, scope))
      add_member(scope, "Labels", name, value);
  } else if (keyword == "CMD") {
    settings.set("Cmd", list_or_null(read_command(instruction, scope)));
    scope.has_own_command = true;
  } else if (keyword == "ENTRYPOINT") {
    settings.set("Entrypoint", list_or_null(read_command(instruction, scope)));
    if (!scope.has_own_command) settings.set("Cmd", {});
  } else if (keyword == "SHELL") {
    const Strings shell = parse_exec_form(instruction.arguments).value_or(Strings());
    if (shell.empty()) fail(R"(SHELL takes a JSON list, such as ["/bin/bash", "-c"])");
    settings.set("Shell", shell);
  } else if (keyword == "USER") {
    settings.set("User", scope.expand(instruction.arguments));
  } else if (keyword == "EXPOSE") {
    for (const std::string& port : split_fields(scope.expand(instruction.arguments)))
      expose_ports(port, scope);
  } else if (keyword == "VOLUME") {
    add_volumes(instruction, scope);
  } else if (keyword == "STOPSIGNAL") {
    settings.set("StopSignal", scope.expand(instruction.arguments));
    check_signal(settings.text("StopSignal"));
  } else if (keyword == "HEALTHCHECK") {
    settings.set("Healthcheck", read_health_check(instruction, options));
  } else if (keyword == "ONBUILD") {
    settings.member("OnBuild").push_back(
        with_heredocs(instruction.arguments, instruction.heredocs));
  } else {
    fail("{} cannot be used here", keyword);
  }
  options.finish();
}

}  // namespace cordon::dockerfile
