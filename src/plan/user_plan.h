// Who the commands of a sandbox are, and what an image's settings add to that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon::plan {

struct UserPlan {
  std::string name;  // of the user whom commands run as by default
  // The user of each command that names none; empty for the sandbox's own.
  std::string command_user;
  bool has_sudo = false;  // a command that is not root may become root
  // Lines that the guest adds to the image's /etc/passwd and /etc/group, if those lack them.
  std::string added_account;
  std::string added_group;
  // The ids of `command_user`, if the private home and the environment are that user's.
  std::optional<Owner> home_owner;
  bool records_owners = false;  // see sys/recorded_owner.h
  bool has_fixed_home = false;  // the policy sets HOME, so it is the same for every user
  bool has_image_home = false;  // the private home is at a path that the image has named
  // What the private home gets from the image at this start, relative to the home.
  std::vector<std::string> image_home_copies;
  // The image's WORKDIR, if commands that name no directory start there and not in Plan::workdir.
  std::string image_workdir;
};

}  // namespace cordon::plan
