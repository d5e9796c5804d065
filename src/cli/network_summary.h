// Formats network information as text: what a plan allows, and what a run was denied.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plan/plan.h"
#include "supervisor/incidents.h"

namespace cordon::cli {

// Returns rows of (label, text).
std::vector<std::pair<std::string, std::string>> describe_network(const plan::NetworkPlan& network);

// "127.0.0.1:8080" or "localhost:8080".
std::string host_side_of(const policy::Publication& publication);

// The proxy's host and port, without its password; empty if there is none.
std::string proxy_address(const std::string& url);

// `is_switched_off` means that --network none was set, which would override the suggested options.
// `lister` is the option that lists all incidents, if the command has one.
void summarise_network(const supervisor::Incidents& incidents, bool is_switched_off,
                       std::string_view lister = "--report");

// Names the --cache of each of the project's tools whose registry could not be reached.
void suggest_caches(const supervisor::Incidents& incidents, const plan::Plan& plan);

// The summary for a sandbox that is still running. `name` is empty for the workspace's default
// sandbox.
void summarise_live_network(const supervisor::Incidents& incidents, const std::string& name);

}  // namespace cordon::cli
