#include "policy/policy_file.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "policy/named_policies.h"
#include "policy/plain_text.h"
#include "policy/settings.h"
#include "policy/toml.h"

namespace cordon::policy {
namespace {

constexpr auto kSections = std::to_array<std::string_view>(
    {"", "files", "process", "network", "git", "agent", "limits", "commands"});

constexpr auto kOnlyFlags = std::to_array<std::string_view>(
    {"name", "new", "rm", "tty", "no-tty", "report", "policy", "profile", "quiet"});

std::string place_of(const Setting& setting) {
  return *setting.section == '\0' ? "at the top, before any table"
                                  : fmt::format("under [{}]", setting.section);
}

// Suggests what the unknown table `name` was meant to be, judging by its spelling or else its keys.
std::string advice_on_table(const std::string& name, const toml::table& table) {
  std::vector<std::string> tables(kSections.begin() + 1, kSections.end());
  for (const Setting& setting : policy_settings()) {
    if (setting.has(Setting::table)) tables.emplace_back(setting.key);
    if (!setting.has(Setting::table) && setting.key == name)
      return fmt::format("'{}' is a key {}", name, place_of(setting));
  }
  std::optional<std::string> meant = nearest_word(name, tables);
  for (const std::string& each : tables) {
    if (!meant && name.starts_with(each)) meant = each;
  }
  for (const Setting& setting : policy_settings()) {
    if (!meant && *setting.section != '\0' && table.contains(setting.key)) meant = setting.section;
  }
  return meant ? fmt::format("did you mean [{}]?", *meant)
               : fmt::format("there are [{}]", join_strings(tables, "], ["));
}

class PolicyReader {
 public:
  PolicyReader(std::string_view content, const std::string& file_name)
      : text_(plain_text(content, file_name)), file_name_(file_name) {}

  PolicyFile read() {
    read_table(parse(), "");
    return std::move(file_);
  }

  std::vector<NamedPolicy> read_named(const std::vector<std::string>& own_keys) {
    std::vector<NamedPolicy> all;
    toml::table top = parse();
    for (auto&& [name, node] : top) {
      if (!node.is_table()) reject(name.source(), "expected a table, such as [NAME]");
      toml::table& table = *node.as_table();
      NamedPolicy named{std::string(name.str()), origin(name.source()),
                        own_keys_in(table, own_keys)};
      if (named.own.empty() && !name.empty() && std::ranges::count(kSections, name.str()) > 0)
        reject(name.source(),
               fmt::format("say whose table [{0}] is, as in [NAME.{0}]", name.str()));
      for (const std::string& key : own_keys) table.erase(key);
      read_table(table, "");
      named.policy = std::exchange(file_, {});
      all.push_back(std::move(named));
    }
    return all;
  }

 private:
  [[nodiscard]] toml::table parse() const {
    try {
      return toml::parse(text_);
    } catch (const toml::parse_error& error) {
      reject(error.source(), explain(error));
    }
  }

  [[nodiscard]] std::vector<NamedPolicy::OwnKey> own_keys_in(
      const toml::table& table, const std::vector<std::string>& own_keys) const {
    std::vector<NamedPolicy::OwnKey> own;
    for (const auto& [key, node] : table) {
      const std::optional<std::string> meant = nearest_word(lower_case(key), own_keys);
      if (!meant) continue;
      if (*meant != key.str())
        reject(key.source(),
               fmt::format("unknown key '{}'; did you mean '{}'?", key.str(), *meant));
      Json value;
      if (node.is_string()) value = node.as_string()->get();
      if (node.is_integer()) value = node.as_integer()->get();
      if (node.is_boolean()) value = node.as_boolean()->get();
      own.push_back({*meant, std::move(value), origin(node.source())});
    }
    return own;
  }

  [[noreturn]] void reject(const toml::source_region& where, std::string_view problem) const {
    fail("{}: {}", origin(where), problem);
  }

  [[nodiscard]] std::string origin(const toml::source_region& where) const {
    return fmt::format("{}:{}", file_name_, where.begin.line);
  }

  [[nodiscard]] std::string explain(const toml::parse_error& error) const {
    if (!is_utf8(text_)) return "the file is not UTF-8; save it as that";
    std::string_view line = text_;
    for (size_t number = 1; number < error.source().begin.line; ++number)
      line.remove_prefix(line.find('\n') + 1);
    line = trim(line.substr(0, line.find('\n')));
    for (const std::string_view quote : {"“", "”", "‘", "’"}) {
      if (line.find(quote) != std::string_view::npos)
        return "it has a typographic quote; use \" or '";
    }
    if (line.find("\u00a0") != std::string_view::npos)
      return "it has a no-break space; use a plain one";
    std::string problem(error.description());
    if (problem.find("redefine") != std::string::npos)
      return problem + "; give each table and key once, with a list for several values";
    if (line.find('=') != std::string_view::npos &&
        line.find_first_of("\"'") == std::string_view::npos)
      return problem + "; text goes in quotes, as in memory = \"512M\"";
    return problem;
  }

  void read_table(const toml::table& table, std::string_view section) {
    for (const auto& [key, node] : table) {
      if (section.empty() && node.is_table() && !key.empty() &&
          std::ranges::count(kSections, key.str()) > 0) {
        read_table(*node.as_table(), key.str());
      } else {
        read_key(find_setting(key, section, node), node);
      }
    }
  }

  [[nodiscard]] const Setting& find_setting(const toml::key& key, std::string_view section,
                                            const toml::node& node) const {
    std::vector<std::string> keys;
    for (const Setting& setting : policy_settings()) {
      if (setting.section == section && setting.key == key.str()) return setting;
      keys.insert(setting.section == section ? keys.begin() : keys.end(), setting.key);
    }
    if (section.empty() && (node.is_table() || node.is_array_of_tables())) {
      const toml::table& table = *(node.is_table() ? node : node.as_array()->front()).as_table();
      reject(key.source(), fmt::format(fmt::runtime(node.is_table() ? "unknown table [{}]; {}"
                                                                    : "unknown table [[{}]]; {}"),
                                       key.str(), advice_on_table(lower_case(key), table)));
    }
    if (std::ranges::count(kOnlyFlags, key.str()) > 0)
      reject(key.source(),
             fmt::format("'{0}' is about one run, and so is no key; give --{0} on the command line",
                         key.str()));
    const std::string nearest = nearest_word(lower_case(key), keys).value_or(std::string(key));
    const Setting* meant = nullptr;
    for (const Setting& setting : policy_settings()) {
      const bool is_it = setting.key == nearest || setting.option == nearest;
      if (is_it && (meant == nullptr || setting.section == section)) meant = &setting;
    }
    std::string advice = "`cordon run --help` lists the options, after which the keys are named";
    if (meant != nullptr) {
      advice = fmt::format("did you mean '{}'{}?", meant->key,
                           meant->section == section ? "" : " " + place_of(*meant));
    }
    reject(key.source(), fmt::format("unknown key '{}'; {}", key.str(), advice));
  }

  void read_key(const Setting& setting, const toml::node& node) {
    file_.options.emplace_back(setting.option);
    if (setting.has(Setting::table) && node.is_table()) {
      for (const auto& [key, item] : *node.as_table())
        read_value(setting, item, fmt::format("{}=", key.str()));
      return;
    }
    if (!setting.has(Setting::list) || !node.is_array()) return read_value(setting, node);
    for (const toml::node& item : *node.as_array()) read_value(setting, item);
  }

  void read_value(const Setting& setting, const toml::node& node, const std::string& start = "") {
    try {
      if (!start.empty() && !node.is_string()) fail("write each value in quotes");
      const Assignment assignment{&setting, start + text_of(setting, node), origin(node.source())};
      Policy().assign(assignment);
      file_.assignments.push_back(assignment);
    } catch (const Error& error) {
      reject(node.source(), fmt::format("{}: {}", setting.key, error.what()));
    }
  }

  static std::string text_of(const Setting& setting, const toml::node& node) {
    if (setting.is_switch()) {
      if (!node.is_boolean()) fail("write true or false, without quotes");
      return node.as_boolean()->get() ? "true" : "false";
    }
    if (setting.has(Setting::number) && node.is_integer())
      return std::to_string(node.as_integer()->get());
    if (setting.has(Setting::number) && node.is_floating_point())
      return fmt::format("{}", node.as_floating_point()->get());
    if (!node.is_string()) {
      fail("expected {} {} in quotes", setting.has(Setting::list) ? "a list, with each" : "one",
           setting.value_name);
    }
    const std::string& text = node.as_string()->get();
    if (text.find('\0') != std::string::npos) fail("it holds a NUL character");
    return text;
  }

  std::string text_;
  const std::string& file_name_;
  PolicyFile file_;
};

std::string toml_value(const Assignment& assignment) {
  const Setting& setting = *assignment.setting;
  const std::string& value = assignment.value;
  if (setting.is_switch()) return value;
  std::string quoted = "\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    const auto byte = static_cast<unsigned char>(letter);
    quoted += byte < ' ' || byte == 0x7f ? fmt::format("\\u{:04x}", byte) : std::string(1, letter);
  }
  return quoted + "\"";
}

// Text that a workload chose must not break out of a comment, or send control sequences to the
// terminal that shows it.
std::string format_line(const PolicyLine& line, std::string_view indent, const std::string& text) {
  const bool is_plain = printable(text) == text;
  return fmt::format("{}{}{}{}\n", indent, line.is_active && is_plain ? "" : "# ", printable(text),
                     line.remark.empty() ? "" : "  # " + printable(line.remark));
}

std::string format_key(const Setting& setting, const std::vector<PolicyLine>& lines) {
  std::string text;
  for (const PolicyLine& line : lines) {
    if (line.assignment.setting != &setting) continue;
    const std::string value = toml_value(line.assignment);
    if (setting.has(Setting::list)) {
      text += format_line(line, "  ", value + ",");
    } else {
      text = format_line(line, "", fmt::format("{} = {}", setting.key, value));
    }
  }
  return text.empty() || !setting.has(Setting::list)
             ? text
             : fmt::format("{} = [\n{}]\n", setting.key, text);
}

}  // namespace

PolicyFile parse_policy_file(std::string_view content, const std::string& file_name) {
  return PolicyReader(content, file_name).read();
}

std::vector<NamedPolicy> parse_named_policies(std::string_view content,
                                              const std::string& file_name,
                                              const std::vector<std::string>& own_keys) {
  return PolicyReader(content, file_name).read_named(own_keys);
}

std::string format_policy(const std::vector<PolicyLine>& lines) {
  std::string text;
  for (const std::string_view section : kSections) {
    std::string keys;
    for (const Setting& setting : policy_settings()) {
      if (setting.section == section) keys += format_key(setting, lines);
    }
    if (!keys.empty())
      text += section.empty() ? "\n" + keys : fmt::format("\n[{}]\n{}", section, keys);
  }
  return text;
}

}  // namespace cordon::policy
