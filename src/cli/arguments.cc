#include "cli/arguments.h"

#include <getopt.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "sys/debug_log.h"
#include "sys/process.h"

namespace cordon::cli {
namespace {

constexpr int kFirstOptionCode = 256;
constexpr int kOperandCode = 1;

std::string_view option_name(std::string_view argument) {
  argument = argument.substr(0, argument.find('='));
  return argument.substr(std::min(argument.find_first_not_of('-'), argument.size()));
}

}  // namespace

bool is_global_option(std::string_view argument) {
  return argument == "--quiet" || argument == "-q" || argument == "--debug";
}

Parser::Parser(std::string usage, std::string about, std::string example)
    : help_{std::move(usage), std::move(about), std::move(example)} {}

void Parser::option(const char* name, const char* value_name, const char* help,
                    std::function<void(const std::string&)> action) {
  help_.options.push_back({name, value_name, help, section_});
  actions_.push_back(std::move(action));
}

void Parser::abbreviate(char letter) { help_.options.back().letter = letter; }

void Parser::flag(const char* name, const char* help, bool& target) {
  option(name, nullptr, help, [&target](const std::string&) { target = true; });
}

Parser::Operands Parser::parse(const Arguments& arguments, size_t max_before) {
  Operands operands = read(arguments, false);
  if (operands.before.size() > max_before) {
    fail("unexpected argument '{}'; usage: cordon {}", operands.before[max_before], help_.usage);
  }
  if (!operands.after.empty() && help_.usage.find("[-- ") == std::string::npos) {
    fail("unexpected argument '{}'; usage: cordon {}", operands.after.front(), help_.usage);
  }
  return operands;
}

Arguments Parser::parse_until_command(const Arguments& arguments) {
  return read(arguments, true).after;
}

Parser::Operands Parser::read(const Arguments& arguments, bool stop_at_operand) {
  section("General");
  option("quiet", nullptr, "say nothing but errors (also -q)",
         [](const std::string&) { set_quiet(); });
  option("debug", nullptr, "log each step on standard error (also CORDON_DEBUG=1)",
         [](const std::string&) { start_debug_log(); });
  option("help", nullptr, "show this help",
         [this](const std::string&) { throw HelpWanted{help_}; });
  std::vector<::option> table;
  table.reserve(help_.options.size() + 1);
  std::string letters = stop_at_operand ? "+:hq" : "-:hq";
  for (const Help::Option& each : help_.options) {
    if (each.letter != 0) letters += {each.letter, ':'};
    table.push_back({each.name, each.value_name != nullptr ? required_argument : no_argument,
                     nullptr, kFirstOptionCode + static_cast<int>(table.size())});
  }
  table.push_back({});
  std::vector<char*> argv = c_strings(arguments);
  argv.insert(argv.begin(), const_cast<char*>("cordon"));
  const int count = static_cast<int>(argv.size()) - 1;

  Operands found;
  optind = 0;
  for (;;) {
    const char* argument = argv[std::max(optind, 1)];
    const int code = getopt_long(count, argv.data(), letters.c_str(), table.data(), nullptr);
    if (code == -1) break;
    if (code == 'h') throw HelpWanted{help_};
    if (code == 'q') {
      set_quiet();
      continue;
    }
    if (code == kOperandCode) {
      found.before.emplace_back(argument);
      continue;
    }
    if (const auto option = std::ranges::find(help_.options, code, &Help::Option::letter);
        option != help_.options.end()) {
      actions_[option - help_.options.begin()](optarg);
      continue;
    }
    // Reject getopt's abbreviations: one would break as soon as a new option shared its prefix.
    if (code < kFirstOptionCode ||
        option_name(argument) != help_.options[code - kFirstOptionCode].name)
      reject(argument);
    try {
      actions_[code - kFirstOptionCode](optarg != nullptr ? optarg : "");
    } catch (const Error& error) {
      fail("--{}: {}", option_name(argument), error.what());
    }
  }
  found.after.assign(argv.begin() + optind, argv.end() - 1);
  return found;
}

void Parser::reject(std::string_view argument) const {
  std::vector<std::string> names;
  for (const Help::Option& each : help_.options) {
    names.emplace_back(each.name);
    if (argument == std::string{'-', each.letter})
      fail("{0} needs a value: {0} {1}", argument, each.value_name);
    if (each.name != option_name(argument) || !argument.starts_with("--")) continue;
    if (each.value_name == nullptr) fail("--{} takes no value", each.name);
    fail("--{0} needs a value: --{0} {1}", each.name, each.value_name);
  }
  const std::string_view shown = argument.substr(0, argument.find('='));
  if (const auto nearest = nearest_word(option_name(argument), names)) {
    fail("unknown option {}; did you mean --{}?", shown, *nearest);
  }
  fail("unknown option {}; `cordon {} --help` lists the options", shown,
       help_.usage.substr(0, help_.usage.find(' ')));
}

}  // namespace cordon::cli
