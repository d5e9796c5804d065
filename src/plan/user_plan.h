// Who the commands of a sandbox are, and what an image's settings add to that.
#pragma once

#include <string>

namespace cordon::plan {

struct UserPlan {
  std::string name;  // of the sandbox's own user
  // The user of each command that names none; empty for the sandbox's own.
  std::string command_user;
  bool has_sudo = false;  // a command that is not root may become root
  // A line that the guest adds to the image's /etc/passwd, if that lacks the sandbox's user.
  std::string added_account;
  bool has_fixed_home = false;     // the policy sets HOME, so it is the same for every user
  std::string home_as_named;       // HOME, which may lead to the private home through a symlink
  bool copies_image_home = false;  // the private home gets the image's files at its path
  // The image's WORKDIR, if commands that name no directory start there and not in Plan::workdir.
  std::string image_workdir;
};

}  // namespace cordon::plan
