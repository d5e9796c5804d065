#include "backend/ec2/account.h"

#include <algorithm>
#include <set>

#include "backend/ec2/order.h"
#include "base/record.h"
#include "base/text.h"

namespace cordon::ec2 {
namespace {

struct StoredAccount {
  static constexpr uint8_t kVersion = 1;
  std::string program;
  Words options;
  Words variables;
  std::string id;
  static auto fields(auto& self) {
    return std::tie(self.program, self.options, self.variables, self.id);
  }
};

constexpr const char* kAlive =
    "Name=instance-state-name,Values=pending,running,shutting-down,stopping,stopped";

std::string tagged(const char* tag, const std::string& value) {
  return fmt::format("Name=tag:{},Values={}", tag, value);
}

Words call_aws(const Account& account, const char* service, const Words& words,
               bool is_clearing_up) {
  ToolInput call{.words = {account.program, service},
                 .changes = {"AWS_PAGER=", "AWS_CLI_AUTO_PROMPT=off"},
                 .patience = std::chrono::minutes(12),
                 .is_clearing_up = is_clearing_up};
  append(call.words, words);
  append(call.words, account.options);
  call.words.emplace_back("--output=text");
  append(call.changes, account.variables);
  ToolOutput result = call_tool(call);
  if (!result.has_succeeded)
    fail("`aws {} {}` says: {}", service, words.front(), last_words(result.complaints));
  std::ranges::replace(result.output, '\t', '\n');
  const std::vector<std::string_view> found = split(result.output, '\n');
  return {found.begin(), found.end()};
}

std::string id_of(const Account& account, bool is_clearing_up) {
  return join_words(
      call_aws(account, "sts", {"get-caller-identity", "--query=Account"}, is_clearing_up), "");
}

}  // namespace

Words Account::ask(const Words& words, bool is_clearing_up) const {
  return call_aws(*this, "ec2", words, is_clearing_up);
}

void Account::pin() {
  id = id_of(*this, false);
  const auto is_region = [](const std::string& each) { return each.starts_with("--region="); };
  if (std::ranges::any_of(options, is_region)) return;
  const Words region =
      ask({"describe-availability-zones", "--query=AvailabilityZones[0].RegionName"});
  options.push_back("--region=" + join_words(region, ""));
}

void Account::check_is_same() const {
  if (const std::string now = id_of(*this, true); now != id)
    fail("it is in the AWS account {}, and your keys are those of {}", id, now);
}

void Account::tell(const Words& words, bool is_clearing_up) const {
  static_cast<void>(ask(words, is_clearing_up));
}

Words Account::instances_of(const std::string& machine, bool is_clearing_up) const {
  return ask({"describe-instances", "--filters", tagged(kMachineTag, machine), kAlive,
              "--query=Reservations[].Instances[].InstanceId"},
             is_clearing_up);
}

// If the search misses a very new instance, deleting its security group fails, so the instance is
// not leaked silently.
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
  // Drop tag values that Cordon cannot have made: each is used in a filter, where * matches all.
  std::erase_if(all, [](const std::string& name) {
    return !name.starts_with("cordon-") ||
           name.find_first_not_of("0123456789abcdef", name.find('-') + 1) != std::string::npos;
  });
  const std::set<std::string> distinct(all.begin(), all.end());
  return {distinct.begin(), distinct.end()};
}

std::string encode_account(const Account& account) {
  return encode_record(
      StoredAccount{account.program, account.options, account.variables, account.id});
}

Account decode_account(std::string_view bytes) {
  const auto stored = decode_record<StoredAccount>(bytes, "the AWS account's record");
  return {stored.program, stored.options, stored.variables, stored.id};
}

}  // namespace cordon::ec2
