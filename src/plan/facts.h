// All that planning needs to know about the host. Gathering only reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/cgroup_facts.h"
#include "plan/git_folders.h"
#include "plan/git_settings.h"
#include "plan/guarantees.h"
#include "plan/hidden.h"
#include "plan/network_facts.h"
#include "plan/place.h"
#include "plan/toolchains.h"
#include "policy/policy.h"

namespace cordon {

// What the chosen sandbox keeps between runs.
struct Storage {
  std::string name;
  std::string folder;
  std::optional<Strategy> carried;  // how its unapplied changes are held, if it has any
  std::vector<std::string> hidden;  // what was hidden while those were made
};

struct SystemSecret {
  ResolvedPath path;
  bool is_readable;  // by the workload, on an ordinary mount
};

struct Facts {
  Place place;
  Storage storage;
  std::string guest_program;

  std::vector<ResolvedPath> system_folders;
  std::vector<SystemSecret> system_secrets;
  ResolvedPath hosts_file;
  ResolvedPath accounts_file;
  Toolchains toolchains;
  GitSettings git;
  std::optional<OutsideRepository> repository;

  // The policy's paths. All exist and are of the right type.
  std::vector<ResolvedPath> read_only;
  std::vector<ResolvedPath> read_write;
  std::vector<ResolvedPath> sockets;
  std::vector<ResolvedPath> devices;
  HiddenPaths hidden;
  std::vector<ResolvedPath> policy_files;

  std::vector<Variable> caller_variables;
  std::vector<Variable> file_variables;

  NetworkFacts network;

  bool is_detached = false;
  bool has_terminal = false;
  bool listener_is_taken = false;
  int landlock_abi = 0;
  uint64_t memory_bytes = 0;
  std::optional<std::string> overlay_obstacle;
  CgroupFacts cgroups;  // only probed if a limit needs them
};

// The path of one of Cordon's programs in libexec. Throws if it is missing.
std::string find_helper(std::string_view name);

// Throws if a path in the policy is missing or of the wrong type.
Facts gather_facts(const Policy& policy, Place place, Storage storage);

}  // namespace cordon
