// The user's git settings for one repository. cordon-git asks the user's git for them, and the
// answer is cached, because that takes longer than the rest of a sandbox's start.
#pragma once

#include <string>
#include <string_view>

#include "plan/host/place.h"
#include "protocol/git_proxy.h"

namespace cordon::plan {

protocol::GitSettings load_git_settings(const protocol::GitScope& scope, const Place& place);

// The last setting of `key` that applies on every branch; null if there is none.
const protocol::GitSetting* find_git_setting(const std::vector<protocol::GitSetting>& list,
                                             std::string_view key);

// As in GitSource.
std::string git_source_stamp(const std::string& path);

}  // namespace cordon::plan
