#include "cli/arguments.h"

#include <getopt.h>

#include <algorithm>

#include "cli/output.h"
#include "base/error.h"
#include "sys/process.h"
#include "base/text.h"

namespace cordon {
namespace {

constexpr int kFirstOptionCode = 256;
constexpr int kPlainWord = 1;

std::string_view option_name(std::string_view word) {
  word = word.substr(0, word.find('='));
  return word.substr(std::min(word.find_first_not_of('-'), word.size()));
}

}  // namespace

bool is_quiet_option(std::string_view word) { return word == "--quiet" || word == "-q"; }

Parser::Parser(std::string usage, std::string about, std::string example)
    : help_{std::move(usage), std::move(about), std::move(example)} {}

void Parser::option(const char* name, const char* value_name, const char* help,
                    std::function<void(const std::string&)> action) {
  help_.options.push_back({name, value_name, help, section_});
  actions_.push_back(std::move(action));
}

void Parser::flag(const char* name, const char* help, bool& target) {
  option(name, nullptr, help, [&target](const std::string&) { target = true; });
}

Parser::Words Parser::parse(const Arguments& arguments, size_t most_before) {
  Words words = read(arguments, false);
  if (words.before.size() > most_before) {
    fail("unexpected argument '{}'; usage: cordon {}", words.before[most_before], help_.usage);
  }
  if (!words.after.empty() && help_.usage.find("[-- ") == std::string::npos) {
    fail("unexpected argument '{}'; usage: cordon {}", words.after.front(), help_.usage);
  }
  return words;
}

Arguments Parser::parse_until_command(const Arguments& arguments) {
  return read(arguments, true).after;
}

Parser::Words Parser::read(const Arguments& arguments, bool stop_at_word) {
  section("General");
  option("quiet", nullptr, "say nothing but errors (also -q)",
         [](const std::string&) { set_quiet(); });
  option("help", nullptr, "show this help",
         [this](const std::string&) { throw HelpWanted{help_}; });
  std::vector<::option> table;
  table.reserve(help_.options.size() + 1);
  for (const Help::Option& each : help_.options) {
    table.push_back({each.name, each.value_name != nullptr ? required_argument : no_argument,
                     nullptr, kFirstOptionCode + static_cast<int>(table.size())});
  }
  table.push_back({});
  std::vector<char*> words = c_strings(arguments);
  words.insert(words.begin(), const_cast<char*>("cordon"));
  const int count = static_cast<int>(words.size()) - 1;

  Words found;
  optind = 0;
  for (;;) {
    const char* word = words[std::max(optind, 1)];
    const int code =
        getopt_long(count, words.data(), stop_at_word ? "+:hq" : "-:hq", table.data(), nullptr);
    if (code == -1) break;
    if (code == 'h') throw HelpWanted{help_};
    if (code == 'q') {
      set_quiet();
      continue;
    }
    if (code == kPlainWord) {
      found.before.emplace_back(word);
      continue;
    }
    // Reject getopt's abbreviations: one would break as soon as a new option shared its prefix.
    if (code < kFirstOptionCode || option_name(word) != help_.options[code - kFirstOptionCode].name)
      reject(word);
    try {
      actions_[code - kFirstOptionCode](optarg != nullptr ? optarg : "");
    } catch (const Error& error) {
      fail("--{}: {}", option_name(word), error.what());
    }
  }
  found.after.assign(words.begin() + optind, words.end() - 1);
  return found;
}

void Parser::reject(std::string_view word) const {
  std::vector<std::string> names;
  for (const Help::Option& each : help_.options) {
    names.emplace_back(each.name);
    if (each.name != option_name(word) || !word.starts_with("--")) continue;
    if (each.value_name == nullptr) fail("--{} takes no value", each.name);
    fail("--{0} needs a value: --{0} {1}", each.name, each.value_name);
  }
  const std::string_view shown = word.substr(0, word.find('='));
  if (const auto nearest = nearest_word(option_name(word), names)) {
    fail("unknown option {}; did you mean --{}?", shown, *nearest);
  }
  fail("unknown option {}; `cordon {} --help` lists the options", shown,
       help_.usage.substr(0, help_.usage.find(' ')));
}

}  // namespace cordon
