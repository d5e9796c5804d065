// One region of one AWS account, through the user's aws command.
#pragma once

#include "remote/tool.h"

namespace cordon::ec2 {

struct Account {
  std::string program;
  Words options;    // the region, the profile and the endpoint, as far as they are known
  Words variables;  // those that say where the settings are, and no key
  std::string id;

  // Fixes the account and the region, which the user's keys and defaults may later change.
  void pin();
  // Throws if today's keys are another account's, where nothing of this one would be found.
  void check_is_same() const;

  // Runs `aws ec2 WORDS`, and returns the words that its query picks. Throws with its complaint.
  [[nodiscard]] Words ask(const Words& words, bool is_clearing_up = false) const;
  void tell(const Words& words, bool is_clearing_up = false) const;

  // Those of a machine's that are not terminated.
  [[nodiscard]] Words instances_of(const std::string& machine, bool is_clearing_up) const;
  // Terminates its instances, waits for that, and deletes its security group.
  void remove(const std::string& machine) const;
  // The names of all machines of which something is there.
  [[nodiscard]] Words machines_of(const std::string& owner) const;
};

std::string encode_account(const Account& account);
Account decode_account(std::string_view bytes);

}  // namespace cordon::ec2
