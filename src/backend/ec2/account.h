// One region of one AWS account, through the user's aws command.
#pragma once

#include "remote/tool.h"

namespace cordon::backend::ec2 {

struct Account {
  std::string program;
  Argv options;    // the region, the profile and the endpoint, as far as they are known
  Argv variables;  // those that select the AWS configuration; never credentials
  std::string id;

  // Records the account id and the region, as the user's credentials and defaults may change later.
  void pin();
  // Throws if the current credentials belong to another account, where a search would find nothing.
  void check_is_same() const;

  // Runs `aws ec2 ARGV` and returns the values that its --query selects. Throws with aws's error.
  [[nodiscard]] Argv query(const Argv& argv, bool is_cleanup = false) const;
  void execute(const Argv& argv, bool is_cleanup = false) const;

  // The ids of the instances that are tagged with `machine` and are not terminated.
  [[nodiscard]] Argv instances_of(const std::string& machine, bool is_cleanup) const;
  // Terminates the machine's instances, waits for that, and deletes its security group.
  void remove(const std::string& machine) const;
  // The names of `owner`'s machines that still have an instance or a security group.
  [[nodiscard]] Argv machines_of(const std::string& owner) const;
};

std::string encode_account(const Account& account);
Account decode_account(std::string_view bytes);

}  // namespace cordon::backend::ec2
