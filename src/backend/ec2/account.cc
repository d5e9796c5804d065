#include "backend/ec2/account.h"

#include <algorithm>
#include <set>

#include "backend/ec2/instance_spec.h"
#include "base/record.h"
#include "base/text.h"

namespace cordon::backend::ec2 {
namespace {

struct StoredAccount {
  static constexpr uint8_t kVersion = 1;
  std::string program;
  Argv options;
  Argv variables;
  std::string id;
  static auto fields(auto& self) {
    return std::tie(self.program, self.options, self.variables, self.id);
  }
};

constexpr const char* kNotTerminatedFilter =
    "Name=instance-state-name,Values=pending,running,shutting-down,stopping,stopped";

std::string tagged(const char* tag, const std::string& value) {
  return fmt::format("Name=tag:{},Values={}", tag, value);
}

Argv call_aws(const Account& account, const char* service, const Argv& argv, bool is_cleanup) {
  remote::ToolInput call{.argv = {account.program, service},
                         .env_changes = {"AWS_PAGER=", "AWS_CLI_AUTO_PROMPT=off"},
                         .timeout = std::chrono::minutes(12),
                         .is_cleanup = is_cleanup};
  append(call.argv, argv);
  append(call.argv, account.options);
  call.argv.emplace_back("--output=text");
  append(call.env_changes, account.variables);
  remote::ToolOutput result = remote::call_tool(call);
  if (!result.has_succeeded)
    fail("`aws {} {}` says: {}", service, argv.front(), error_line(result.stderr_text));
  std::ranges::replace(result.output, '\t', '\n');
  const std::vector<std::string_view> found = split(result.output, '\n');
  return {found.begin(), found.end()};
}

std::string id_of(const Account& account, bool is_cleanup) {
  return join_strings(
      call_aws(account, "sts", {"get-caller-identity", "--query=Account"}, is_cleanup), "");
}

}  // namespace

Argv Account::query(const Argv& argv, bool is_cleanup) const {
  return call_aws(*this, "ec2", argv, is_cleanup);
}

void Account::pin() {
  id = id_of(*this, false);
  const auto is_region = [](const std::string& each) { return each.starts_with("--region="); };
  if (std::ranges::any_of(options, is_region)) return;
  const Argv region =
      query({"describe-availability-zones", "--query=AvailabilityZones[0].RegionName"});
  options.push_back("--region=" + join_strings(region, ""));
}

void Account::check_is_same() const {
  if (const std::string now = id_of(*this, true); now != id)
    fail("it is in the AWS account {}, and your keys are those of {}", id, now);
}

void Account::execute(const Argv& argv, bool is_cleanup) const {
  static_cast<void>(query(argv, is_cleanup));
}

Argv Account::instances_of(const std::string& machine, bool is_cleanup) const {
  return query({"describe-instances", "--filters", tagged(kMachineTag, machine),
                kNotTerminatedFilter, "--query=Reservations[].Instances[].InstanceId"},
               is_cleanup);
}

// If the search misses a very new instance, deleting its security group fails, so the instance is
// not leaked silently.
void Account::remove(const std::string& machine) const {
  if (const Argv instances = instances_of(machine, true); !instances.empty()) {
    for (Argv argv : {Argv{"terminate-instances"}, Argv{"wait", "instance-terminated"}}) {
      argv.emplace_back("--instance-ids");
      append(argv, instances);
      execute(argv, true);
    }
  }
  for (const std::string& group :
       query({"describe-security-groups", "--filters", tagged(kMachineTag, machine),
              "--query=SecurityGroups[].GroupId"},
             true))
    execute({"delete-security-group", "--group-id=" + group}, true);
}

Argv Account::machines_of(const std::string& owner) const {
  const std::string names = fmt::format("Tags[?Key=='{}'].Value", kMachineTag);
  Argv all = query({"describe-instances", "--filters", tagged(kOwnerTag, owner),
                    kNotTerminatedFilter, "--query=Reservations[].Instances[]." + names});
  append(all, query({"describe-security-groups", "--filters", tagged(kOwnerTag, owner),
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

}  // namespace cordon::backend::ec2
