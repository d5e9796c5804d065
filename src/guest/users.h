// Running a command as another user than the sandbox's own. The guest and `sudo` both do that.
#pragma once

#include <string>
#include <vector>

#include "base/accounts.h"
#include "protocol/messages.h"

namespace cordon::guest {

// How a process comes to be a user.
struct UserChange {
  enum class Method {
    none,     // it is that user already
    set_ids,  // the sandbox has several ids, and the process may choose among them
    // The sandbox has one id, which owns all of the image. A seccomp filter makes the process see
    // that id as root's, and gives it nothing.
    emulate_root,
  };
  Account account;
  Method method = Method::none;
  bool keeps_capabilities = false;  // so that `sudo` works, for a user who is not root
};

// Looks USER[:GROUP] up in the sandbox's present tables. Throws if there is no such user, or if the
// calling process cannot become it.
UserChange plan_user_change(const std::string& user, bool has_sudo);

// Changes only the calling thread, so a child that shares the guest's memory may call it.
void change_user(const UserChange& change);

// The change that a command needs. Gives its environment that user's HOME, USER and LOGNAME.
UserChange prepare_user(message::Spawn& request);

// What programs need to be told under an emulated root; empty for any other change.
std::vector<std::string> emulation_variables(const UserChange& change);

// The values of USER and HOME, also for an account that is not listed.
std::string name_of(const Account& account);
std::string home_of(const Account& account);

}  // namespace cordon::guest
