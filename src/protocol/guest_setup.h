// The setup that a guest receives before its channel opens, on backends where it confines itself.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "protocol/mechanisms.h"
#include "protocol/messages.h"
#include "sys/capabilities.h"
#include "sys/files.h"
#include "sys/landlock.h"

namespace cordon::protocol {

struct PathRule {
  std::string path;
  Access access = Access::read;
  static auto fields(auto& self) { return std::tie(self.path, self.access); }
};

struct ExpectedMount {
  std::string target;
  bool may_be_writable = false;
  bool is_required = true;
  bool allows_submounts = false;  // submounts are allowed, if no more writable than this one
  std::string type;               // the file system type; empty for any
  static auto fields(auto& self) {
    return std::tie(self.target, self.may_be_writable, self.is_required, self.allows_submounts,
                    self.type);
  }
};

struct ExpectedMounts {
  std::vector<ExpectedMount> list;    // of two with the same target, the first counts
  bool has_image_volumes = false;     // allow the empty mounts for an image's VOLUME
  std::vector<std::string> accepted;  // directories where the user lets a cluster add mounts
  static auto fields(auto& self) {
    return std::tie(self.list, self.has_image_volumes, self.accepted);
  }
};

struct GuestSetup {
  uint32_t version = kChannelVersion;
  Owner outside;
  Owner inside;
  bool makes_user_namespace =
      false;                       // it creates a user namespace, for `inside` or for RLIMIT_NPROC
  CapabilitySet capabilities = 0;  // in that namespace
  bool shares_host = false;
  bool is_emulated = false;
  bool is_in_vm = false;           // a VM that Cordon has set up itself
  bool has_vm_root = false;        // in that VM, the workload is not confined
  bool has_interfaces = false;     // a Pod's network interfaces, which its cluster blocks
  uint64_t max_processes = 0;      // as an rlimit or an emulated cgroup; 0 for neither
  uint64_t counted_processes = 0;  // enforced by counting at each fork; 0 for none
  FilterChoice filter;
  uint32_t landlock_abi = 0;
  bool landlock_files = false;
  std::vector<PathRule> rules;
  ExpectedMounts mounts;  // unused if the guest shares the host's mounts

  static auto fields(auto& self) {
    return std::tie(self.version, self.outside.uid, self.outside.gid, self.inside.uid,
                    self.inside.gid, self.makes_user_namespace, self.capabilities,
                    self.filter.allow_nesting, self.shares_host, self.is_emulated, self.is_in_vm,
                    self.has_interfaces, self.max_processes, self.counted_processes,
                    self.filter.intercept_connects, self.filter.forbid_set_id, self.filter.trace,
                    self.landlock_abi, self.landlock_files, self.rules, self.mounts,
                    self.has_vm_root);
  }
};

// The supervisor's side. Throws the guest's reason if it could not confine itself.
void instruct_guest(FdRef channel, const GuestSetup& setup);
// The two halves of instruct_guest.
void send_setup(FdRef channel, const GuestSetup& setup);
void await_setup(FdRef channel);

// The guest's side. An empty `failure` is a success.
GuestSetup receive_setup(FdRef channel);
void answer_setup(FdRef channel, const std::string& failure);

}  // namespace cordon::protocol
