#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"

namespace cordon::cli {
namespace {

struct Question {
  const char* flag;
  const char* help;
  const char* text;
  bool plan::WorkFacts::*fact;
};

constexpr auto kQuestions = std::to_array<Question>({
    {"trusted", "you wrote or reviewed the code, and no outside text steers it",
     "Did you write or review the code, and does no outside text steer it?",
     &plan::WorkFacts::is_trusted},
    {"sensitive", "sensitive data or money is within its reach",
     "Is sensitive data or money within its reach?", &plan::WorkFacts::is_sensitive},
    {"processes", "it runs several processes that work together",
     "Does it run several processes that work together?", &plan::WorkFacts::has_processes},
    {"network", "it needs the network", "Does it need the network?",
     &plan::WorkFacts::needs_network},
    {"compute", "it does heavy computing, or needs a GPU",
     "Does it do heavy computing, or need a GPU?", &plan::WorkFacts::is_heavy},
    {"portable", "it must run the same on other hosts", "Must it run the same on other hosts?",
     &plan::WorkFacts::is_portable},
    {"compliance", "rules or auditors govern its isolation",
     "Do rules or auditors govern its isolation?", &plan::WorkFacts::needs_compliance},
});

std::string list_of(const char* title, const std::vector<std::string>& lines) {
  return fmt::format("\n{}\n  - {}\n", paint(Colour::bold, title), join_strings(lines, "\n  - "));
}

std::string describe(const ops::Advice& advice) {
  std::string text =
      fmt::format("Risk:     {}\nBackend:  {}\n", policy::name_of(advice.risk), advice.backend);
  if (advice.obstacle) text += fmt::format("Not here: {}\n", printable(*advice.obstacle));
  return text + list_of("Why", advice.reasons) + list_of("What stays exposed", advice.exposed) +
         fmt::format("\n{}\n\n{}",
                     paint(Colour::bold, "A cordon.toml to start from (--toml prints it alone)"),
                     advice.policy);
}

}  // namespace

int advise_command(const Arguments& arguments) {
  plan::WorkFacts facts;
  bool is_untrusted = false;
  bool json = false;
  bool toml = false;
  Parser parser("advise [FACT...] [--json|--toml]",
                "Says which risk, backend and policy suit some work. Without facts, it asks on a\n"
                "terminal.",
                "advise --untrusted --network");
  parser.flag("json", "print the advice as JSON", json);
  parser.flag("toml", "print only the policy", toml);
  parser.section("Facts");
  parser.flag("untrusted", "a model or a stranger wrote or steers the code (the default)",
              is_untrusted);
  for (const Question& question : kQuestions)
    parser.flag(question.flag, question.help, facts.*question.fact);
  parser.flag("money", "the same as --sensitive", facts.is_sensitive);
  parser.parse(arguments, 0);
  if (is_untrusted && facts.is_trusted) fail("give --trusted or --untrusted, not both");
  if (json && toml) fail("give --json or --toml, not both");
  const auto is_given = [&](const Question& question) { return facts.*question.fact; };
  if (!is_untrusted && std::ranges::none_of(kQuestions, is_given) && can_ask()) {
    for (const Question& question : kQuestions)
      facts.*question.fact = ask(fmt::format("{} [y/n]", question.text), "yn") == 'y';
  }
  const ops::Advice advice = ops::advise(facts, plan::find_place(std::nullopt));
  if (toml && advice.obstacle)
    print_notice("warning: this policy cannot run here: " + *advice.obstacle);
  print(json ? advice_json(advice) : toml ? advice.policy : describe(advice));
  return 0;
}

}  // namespace cordon::cli
