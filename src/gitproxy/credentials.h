// Judges what of git's settings, files and messages may hold a credential.
#pragma once

#include <string>
#include <string_view>

#include "protocol/git_proxy.h"

namespace cordon::gitproxy {

// When in doubt, it does.
bool is_credential(const protocol::GitSetting& setting);

// Such a setting is of no use inside, but gives nothing away, so its file need not be hidden.
bool only_names_a_helper(const protocol::GitSetting& setting);

// For a script or a text file. Only what looks generated counts here, because a hook that scans for
// secrets is full of their names.
bool has_credential(std::string_view text);

// `text` without the lines for which that is so.
std::string without_credentials(std::string_view text);

}  // namespace cordon::gitproxy
