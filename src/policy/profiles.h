// The files in profiles/, which the build puts into the program.
#pragma once

#include <span>
#include <string_view>

namespace cordon::policy {

struct Profile {
  std::string_view name;
  std::string_view text;
};

std::span<const Profile> built_in_profiles();

}  // namespace cordon::policy
