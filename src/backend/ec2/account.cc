#include "backend/ec2/account.h"

#include <algorithm>
#include <set>

#include "backend/ec2/order.h"
#include "sys/text.h"

namespace cordon::ec2 {
namespace {

constexpr const char* kAlive =
    "Name=instance-state-name,Values=pending,running,shutting-down,stopping,stopped";

std::string tagged(const char* tag, const std::string& value) {
  return fmt::format("Name=tag:{},Values={}", tag, value);
}

}  // namespace

Words Account::ask(const Words& words, bool is_clearing_up) const {
  ToolCall call{.words = {program, "ec2"},
                .changes = {"AWS_PAGER=", "AWS_CLI_AUTO_PROMPT=off"},
                .patience = std::chrono::minutes(12),
                .is_clearing_up = is_clearing_up};
  append(call.words, words);
  append(call.words, options);
  call.words.emplace_back("--output=text");
  append(call.changes, variables);
  ToolResult result = call_tool(call);
  if (!result.has_succeeded)
    fail("`aws ec2 {}` says: {}", words.front(), last_words(result.complaints));
  std::ranges::replace(result.output, '\t', '\n');
  const std::vector<std::string_view> found = split(result.output, '\n');
  return {found.begin(), found.end()};
}

void Account::tell(const Words& words, bool is_clearing_up) const {
  static_cast<void>(ask(words, is_clearing_up));
}

Words Account::instances_of(const std::string& machine, bool is_clearing_up) const {
  return ask({"describe-instances", "--filters", tagged(kMachineTag, machine), kAlive,
              "--query=Reservations[].Instances[].InstanceId"},
             is_clearing_up);
}

// A group that cannot be deleted also tells of an instance that the search did not show yet.
void Account::remove(const std::string& machine) const {
  if (const Words instances = instances_of(machine, true); !instances.empty()) {
    for (Words words : {Words{"terminate-instances"}, Words{"wait", "instance-terminated"}}) {
      words.emplace_back("--instance-ids");
      append(words, instances);
      tell(words, true);
    }
  }
  for (const std::string& group :
       ask({"describe-security-groups", "--filters", tagged(kMachineTag, machine),
            "--query=SecurityGroups[].GroupId"},
           true))
    tell({"delete-security-group", "--group-id=" + group}, true);
}

Words Account::machines_of(const std::string& owner) const {
  const std::string names = fmt::format("Tags[?Key=='{}'].Value", kMachineTag);
  Words all = ask({"describe-instances", "--filters", tagged(kOwnerTag, owner), kAlive,
                   "--query=Reservations[].Instances[]." + names});
  append(all, ask({"describe-security-groups", "--filters", tagged(kOwnerTag, owner),
                   "--query=SecurityGroups[]." + names}));
  // A name becomes a filter, in which a * would match all.
  std::erase_if(all, [](const std::string& name) {
    return !name.starts_with("cordon-") ||
           name.find_first_not_of("0123456789abcdef", name.find('-') + 1) != std::string::npos;
  });
  const std::set<std::string> distinct(all.begin(), all.end());
  return {distinct.begin(), distinct.end()};
}

}  // namespace cordon::ec2
