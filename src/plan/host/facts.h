// All that planning needs to know about the host. Gathering the facts changes nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/backend_spec.h"
#include "plan/home_plan.h"
#include "plan/host/agent_facts.h"
#include "plan/host/cgroup_facts.h"
#include "plan/host/container_engine_facts.h"
#include "plan/host/desktop_facts.h"
#include "plan/host/git_directories.h"
#include "plan/host/git_facts.h"
#include "plan/host/gpu.h"
#include "plan/host/hidden.h"
#include "plan/host/network_facts.h"
#include "plan/host/object_stores.h"
#include "plan/host/place.h"
#include "plan/host/toolchains.h"
#include "plan/plan.h"
#include "policy/devcontainer.h"
#include "policy/policy.h"
#include "protocol/remote_messages.h"
#include "sys/subordinate_ids.h"

namespace cordon::plan {

// The layers that a fork shares with others, beneath its home or its image layer.
struct ForkLayers {
  std::vector<std::string> paths;  // the topmost first
  // Their files belong to these.
  Owner workload;
  std::optional<SubordinateIds> ids;
};

// What the chosen sandbox keeps between runs.
struct Storage {
  std::string name;
  std::string directory;
  std::vector<TreeLayers> layers;     // of each tree that it has
  bool has_changed_snapshot = false;  // its unapplied changes were made in copy mode
  std::vector<std::string> hidden;    // the paths hidden while its unapplied changes were made
  std::map<std::string, ForkLayers> fork_layers;  // as in Plan
};

struct SystemSecret {
  ResolvedPath path;
  bool is_readable;  // by the workload, on an ordinary mount
};

// Where an image's programs look for CAs. These are paths inside, without symlinks.
struct ImageTrust {
  std::vector<std::string> bundles;             // the usual one, if the image has none
  std::vector<std::string> bundle_files;        // where those that exist are on the host
  std::vector<std::string> hashed_directories;  // OpenSSL's
  std::vector<std::string> java_directories;    // each JDK's lib/security
};

// A file or directory of the image's home that has not been copied into the private home.
struct ImageHomeEntry {
  std::string path;       // relative to the home
  bool is_large = false;  // a large directory, in whose place the private home has nothing
};

// What the image has for the user of a run. Each path is empty where there is none. A served
// sandbox has the first two even without an image.
struct ImageUserFacts {
  std::string home_as_named;
  std::string home;  // the same without symlinks, if the private home can be mounted there
  std::vector<ImageHomeEntry> home_entries;
  std::string workdir;         // its WORKDIR, without symlinks
  std::string local_programs;  // /usr/local/bin, likewise
};

struct ImageFacts {
  std::string name;
  std::string id;
  std::string store;
  std::string root;
  std::vector<ImageLayer> layers;
  Owner owner;
  std::vector<std::string> environment;
  std::string user;  // these two are as its configuration has them, and may be empty
  std::string workdir;
  // /etc/passwd and /etc/group, with the sandbox's changes.
  std::string accounts;
  std::string groups;
  bool has_bash = false;
  bool has_apt = false;
  bool is_changed = false;  // by an earlier run of this sandbox
  ImageTrust trust;
};

inline constexpr const char* kImageCopySuffix = "-copy";

// Where a sandbox stores its changes to an image. Each image has its own layer.
inline std::string image_layer_of(std::string_view sandbox_directory, std::string_view id) {
  return join(sandbox_directory, "trees/image-" + std::string(id.substr(0, 16)));
}

struct Facts {
  Place place;
  Storage storage;
  std::string guest_program;

  std::optional<ImageFacts> image;                // added by the caller, which has the image store
  ImageUserFacts image_user;                      // likewise
  std::optional<SubordinateIds> subordinate_ids;  // only looked up for root in an image
  bool can_map_subordinate_ids = false;
  GpuFacts gpu;
  ContainerEngineFacts container_engine;
  std::vector<ResolvedPath> system_directories;
  std::vector<SystemSecret> system_secrets;
  ResolvedPath hosts_file;
  ResolvedPath accounts_file;
  ResolvedPath groups_file;  // these two are gathered only for a served sandbox
  std::string groups;
  std::map<std::string, std::string> ssh_includes;  // the text of each, by its path
  DesktopFacts desktop;
  std::vector<Import> imports;
  // Where the user's own logins and unscreened settings are.
  std::vector<std::string> own_logins;
  Toolchains toolchains;
  // These two are added with `image`. The settings are its label's, and then the dev container's.
  AgentFacts agent;
  policy::ContainerSettings container_settings;
  GitFacts git;
  std::optional<OutsideRepository> repository;
  ObjectStores objects;
  std::vector<OtherWorkTree> other_work_trees;  // those hidden inside `repository`

  // The policy's paths. All exist and are of the right type.
  std::vector<ResolvedPath> read_only;
  std::vector<ResolvedPath> read_write;
  std::vector<ResolvedPath> sockets;
  std::vector<ResolvedPath> devices;
  HiddenPaths hidden;
  std::vector<ResolvedPath> policy_files;  // and directories; some may not exist

  std::vector<policy::Variable> caller_variables;
  std::vector<policy::Variable> file_variables;

  NetworkFacts network;
  // Those that are not plain, by the secret's name. They are known once the secrets are fetched.
  std::map<std::string, std::string> placeholders;

  // On a remote machine: the mounts that the local plan has sent, in path order.
  std::optional<std::vector<Mount>> received_mounts;

  bool has_separate_cache = false;  // the cache exists, outside the state directory
  bool is_ephemeral = false;
  bool is_detached = false;
  bool has_terminal = false;
  bool listener_is_taken = false;
  int landlock_abi = 0;
  uint64_t memory_bytes = 0;
  std::string boot_id;  // 32 random hex digits for a served sandbox, and else empty
  // Why the sandbox can have no overlay at all, and why the host's directory can be no layer of
  // one.
  std::optional<std::string> overlay_obstacle;
  std::optional<std::string> sharing_obstacle;
  bool has_unreported_changes = false;  // part of the workspace is on a network file system
  bool can_layer = true;                // until the kernel refuses a read-only overlay
  std::vector<std::string> mount_points;
  // The private home or the image has files in the workspace's parent directory.
  bool has_files_beside = false;
  CgroupFacts cgroups;  // only probed if a limit needs them

  // What starting the sandbox has shown. See plan/refusals.h, and finalize_plan.
  std::vector<std::pair<std::string_view, std::string>> refused_backends;  // each with its reason
  int vm_preparations = 0;
  std::optional<ConfirmedLimits> confirmed;  // once an engine has started the sandbox
  std::optional<remote_message::Running> remote_report;
};

// Where the private home is stored.
std::string home_storage(const policy::Policy& policy, const Facts& facts);

// The path of one of Cordon's programs in libexec. Throws if it is missing.
std::string find_helper(std::string_view name);

// Throws if a path in the policy is missing or of the wrong type.
Facts gather_facts(const policy::Policy& policy, Place place, Storage storage);

// For the remote agent, whose policy has no paths.
Facts gather_remote_facts(const policy::Policy& policy, Place place, std::string guest_program);

}  // namespace cordon::plan
