// Decides on a push before any of it goes to the server.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/git_proxy.h"
#include "protocol/git_wire.h"

namespace cordon::gitproxy {

// The others would let a push carry more than refs and objects: options, with which a forge can
// merge or run jobs, and a certificate, which holds commands of its own.
bool is_allowed_push_capability(std::string_view name);

struct CheckedPush {
  protocol::PushCommands commands;
  std::vector<std::string> refusals;  // one for each update, or none at all
};

// Reads the commands and their proofs. `tips` has the server's value of each ref. If one update is
// refused then all are, as they share one pack.
CheckedPush check_push(FdRef input, const protocol::GitRemoteGrant& grant,
                       const std::map<std::string, std::string>& tips);

// What a server that had refused the push would have answered.
std::string refusal_report(const CheckedPush& push);

}  // namespace cordon::gitproxy
