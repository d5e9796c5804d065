// Every decision about a sandbox, as a value. The code that carries it out decides nothing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_text.h"
#include "plan/backend_spec.h"
#include "plan/git_plan.h"
#include "plan/home_plan.h"
#include "plan/host/cgroup_facts.h"
#include "plan/network_plan.h"
#include "plan/user_plan.h"
#include "policy/policy.h"
#include "sys/files.h"
#include "sys/subordinate_ids.h"

namespace cordon::plan {

struct DevcontainerPlan;
struct Facts;

inline constexpr const char* kOwnDirectory = "/run/cordon";
inline constexpr const char* kGuestPath = "/run/cordon/cordon-guest";
// An empty directory, for the helper mounts that are needed to restore a mask or a pin.
inline constexpr const char* kSpareDirectory = "/run/cordon/spare";
// Where the host's git objects are shown to a private tree's repository.
inline constexpr const char* kSharedObjects = "/run/cordon/objects";
inline constexpr const char* kTreeFiles = "files";  // in a staged tree's storage
inline constexpr const char* kHostName = "cordon";
inline constexpr const char* kProcessors = "/sys/devices/system/cpu";
inline constexpr const char* kSharedHomes = "homes";  // in the state directory

// Why a mount is in the plan. Only `text` is for people, and no behaviour depends on it.
struct MountReason {
  enum class Origin { cordon, system, toolchain, option };

  // NOLINTNEXTLINE(google-explicit-constructor): most mounts are Cordon's own, and have only a text
  constexpr MountReason(const char* text = "", Origin origin = Origin::cordon,
                        std::string_view option = {})
      : text(text), origin(origin), option(option) {}
  // `flag` is an option with its dashes, such as "--rw".
  static constexpr MountReason of_option(const char* flag) {
    return {flag, Origin::option, std::string_view(flag).substr(2)};
  }

  [[nodiscard]] bool is_requested() const { return origin == Origin::option; }

  const char* text;
  Origin origin;
  std::string_view option;  // its name in the table of settings
};
inline constexpr MountReason kSystemMount("system", MountReason::Origin::system);
inline constexpr MountReason kToolchainMount("toolchain", MountReason::Origin::toolchain);
inline constexpr MountReason kHiddenByOption = MountReason::of_option("--hide");

// An overlay that takes the writes to some of the host's directories. One serves all of those in
// `lower`, as a bind mount of a part costs far less than an overlay for each.
struct PrivateLayer {
  std::string lower;    // the host's directory
  std::string storage;  // holds the upper layer
};

// One step of building the sandbox's file tree. The same list yields the Landlock rules.
struct Mount {
  enum class Kind {
    host,        // a host file or directory
    device,      // a host device
    socket,      // a host socket
    storage,     // a persistent directory of the sandbox: its home or a private tree
    overlay,     // a private tree on its layers; `source` is the host's directory
    image,       // as `overlay`, for the root
    image_part,  // the image's own directory at the target, which the private home would cover
    memory,      // an empty tmpfs
    processes,   // a private /proc, or with a `source` a read-only bind of the host's
    terminals,   // a private /dev/pts
    directory,   // an empty, read-only directory
    link,        // a symlink to `source`
    file,        // read-only, with `source` as its content
    seed,        // as `file`, but writable and made only if it is not there yet
    mask,        // an empty file or directory mounted over the target
    pin,         // a host directory or symlink that cannot be renamed or removed
    freeze,      // a read-only bind mount of the target onto itself
  };

  Kind kind = Kind::host;
  std::string target;
  std::string source;
  MountReason reason;
  bool writable = false;
  bool is_directory = true;
  // Whether to create the mount point. Never true among the host's files or staged ones, where that
  // would leave a placeholder behind.
  bool make_target = false;
  bool optional = false;  // skipped if the target does not exist
  // When run as root: the on-disk owner that an idmapped mount maps to the workload's ids.
  std::optional<Owner> shifted_owner;
  bool is_link = false;  // the target of this mask or pin is a symlink
  // A `directory` inside a writable mount, which needs a mount of its own to be read-only.
  bool is_closed = false;
  // The mount point is a host file, so the mount is restored if the host replaces that file.
  bool is_watched = false;
  // A read-only host directory, shown through an overlay. Masks inside it are then mounted on the
  // overlay's entries, which a rename on the host cannot detach.
  bool is_layered = false;
  // A host directory that is copy-on-write. `writable` is false, as the host's files never change.
  std::optional<PrivateLayer> private_layer;
  SharedText suffix;  // the rest of a `file`, after `source`: too long to copy with each plan
};

// What lies beneath a private tree's own files.
struct TreeLayers {
  std::string frozen;               // the directory of a frozen layer; may be empty
  std::vector<std::string> shared;  // the host's paths that are not copied, relative to the tree
  bool holds_renames = false;       // directories that git may track are in a lower layer

  [[nodiscard]] bool empty() const { return frozen.empty() && shared.empty(); }
  bool operator==(const TreeLayers&) const = default;
};

// A host directory whose changes are staged in a private tree.
struct StagedTreePlan {
  std::string path;
  std::string storage;
  TreeLayers layers;
  std::vector<std::string> hidden;  // relative to `path`
  std::string alternate;  // where the sandbox finds the host's git objects; empty if it has a copy
};

// How the private trees are filled, and kept up to date.
struct StagingPlan {
  bool follows = false;  // the host's changes arrive at each start, and while the sandbox runs
  bool polls = false;    // the host's file system does not report every change
  bool relays_events = false;  // the sandbox's kernel does not see the host's writes
  // The engine keeps files open after the workload has closed them, so a lease tells nothing.
  bool hides_writers = false;
  bool auto_applies = false;
  bool may_layer = false;
  std::optional<uint64_t> copy_limit;  // empty if nothing may be shared with the host
  std::string sharing_obstacle;        // why that is, in staged mode
  bool guards_host_layer = false;      // Landlock keeps the overlay from reading what is not shared
  // Each is a bare name or an absolute glob.
  std::vector<std::string> hidden_patterns;
  std::vector<std::string> shown_patterns;
};

// Hidden paths in one git work tree, relative to it.
struct HiddenFromGit {
  std::string work_tree;
  std::vector<std::string> paths;
};

struct Limit {
  uint64_t value = 0;  // in the same unit as in Limits
  protocol::Enforcer enforcer = protocol::Enforcer::watchdog;
};

inline constexpr uint64_t kCpuPeriod = 100'000;  // microseconds

struct LimitPlan {
  std::optional<Limit> memory;
  std::optional<Limit> cpus;
  std::optional<Limit> pids;  // never empty
  std::optional<Limit> disk;
  std::optional<Limit> timeout;
  bool guards_free_space = false;
  uint64_t all_processes = 0;     // the command's limit, plus room for Cordon's own processes
  uint64_t engine_processes = 0;  // engine processes that share the sandbox's cgroups
  uint64_t engine_memory = 0;
  CgroupFacts cgroups;

  // The cgroup limit for this controller: bytes, microseconds per period, or a count.
  [[nodiscard]] std::optional<uint64_t> setting_for(std::string_view controller) const;
};

inline constexpr const char* kHomePart = "home";  // in a sandbox's directory

struct ImageLayer {
  std::string directory;
  std::string files;
  bool has_attributes = false;  // some of its files have another owner or mode than on the disk
};

struct ImagePlan {
  std::string name;
  std::string id;
  std::string store;               // the directory that all layers are beneath
  std::vector<ImageLayer> layers;  // from the bottom
  // If set, each layer with attributes has a directory of this name, which goes on top of it.
  std::string owned_copy;
  std::string root;     // the read-only copy of all layers, for an engine
  std::string changes;  // the directory of the sandbox's upper layer
  // What the run writes to: `changes`, or the directory of a copy. Empty if the image is read-only.
  std::string storage;
  bool is_copy = false;
  std::vector<std::string> trust_directories;  // where a run may put links to its trust stores
};

// One of the host's programs that an image gets.
struct ProgramPlan {
  std::string name;
  std::string path;        // on the host
  bool is_helper = false;  // it comes last on PATH, and the agent first
};

struct VmPlan {
  std::string accelerator;
  std::string reason;  // why that accelerator was chosen
  uint64_t memory = 0;
  uint32_t processors = 0;
  bool is_prepared = false;  // if false, the start is slow and may download something

  [[nodiscard]] std::string text() const;
};

inline constexpr const char* kScratchDiskName = "disk";  // in the sandbox's directory

// A VM's own disk, with an ext4 file system that lasts with the sandbox.
struct ScratchDisk {
  std::string file;    // in the sandbox's directory; made at the first start
  std::string target;  // where it is mounted, over a directory that the plan's mounts provide
};

struct RemotePlan {
  protocol::RemoteKind kind = protocol::RemoteKind::jail;
  std::string place;  // the remote machine, as messages name it
  std::string image;  // the image that the remote engine pulls
  std::string manifest;
  std::string expense;  // the billable resources, which the user must confirm
  bool needs_other_kernel = false;
  bool needs_closed_network = false;  // required by the requested --risk, or by the ceiling
  bool has_default_cpus = false;      // the CPU limit is the backend's default, not the user's
};

// How the workload is kept apart from the host.
struct JailPlan {
  // If false, the workload is in the host's own file tree, and Landlock rules are its only guard.
  bool has_mounts = true;
  // PID, network, IPC, UTS and cgroup namespaces. Without them, the guest runs under a subreaper,
  // and the sandbox's processes are that process's descendants.
  bool has_own_namespaces = true;
  // A guest that cannot see the host's mounts tells a mask by its mtime.
  bool marks_masks = false;
  // Whether the guest pauses the other processes while it rebuilds a directory for a rename.
  bool pauses_for_renames = true;
};

// How a container engine is driven.
struct EnginePlan {
  bool idmaps_sources = false;  // Cordon makes the idmapped mounts, in the launcher's namespace
  bool checks_devices = false;  // the engine's own settings may add some
  // The guest is no host process. Its channel is its standard input, and the launcher stands for
  // it, in a PID namespace that ends with the launcher.
  bool has_opaque_guest = false;
  // The OCI spec asks for /dev, /sys, seccomp and cgroups. If false, the engine brings its own, and
  // the guest starts as root to set its process limit itself.
  bool configures_kernel = true;
};

// How the sandbox is watched and stopped from outside.
struct SupervisionPlan {
  // Cordon made the namespaces, so the watchdog enters them through the guest's process.
  bool enters_namespaces = true;
  bool measures_tmpfs = true;
  bool sees_mounts = true;        // in /proc/PID/root; if false, the host's own tree is watched
  bool can_restore_masks = true;  // if false, a mask that the host detaches ends the run
  bool stops_by_message = false;  // no signal from the host reaches the guest
  // The backend's resources are slow to remove, so the run's summary does not wait for them.
  bool defers_removal = false;
  std::chrono::seconds internal_command_timeout{1};  // for a command that Cordon runs itself
};

struct Plan {
  std::string name;
  BackendSpec backend;
  Guarantees guarantees;  // the backend's, as its options and the policy have changed them
  std::map<std::string, std::string> backend_options;
  std::optional<VmPlan> machine;     // added by a backend that runs a VM
  std::optional<ScratchDisk> disk;   // only for a VM
  std::optional<RemotePlan> remote;  // completed by the remote backend

  JailPlan jail;
  EnginePlan engine;
  SupervisionPlan supervision;

  bool is_ephemeral = false;  // no later run is expected
  bool is_detached = false;   // there is no main command, and the supervisor has no other work
  bool caller_is_root = false;
  Owner inside;                                   // the workload's ids as it sees them
  Owner outside;                                  // its ids as the host sees them
  std::optional<SubordinateIds> subordinate_ids;  // mapped from id 1 upwards, for root in an image
  UserPlan users;
  CapabilitySet capabilities = 0;
  // The workload is, or can become, the real root of its VM; see vm_root.h. `capabilities`,
  // `filter` and the limit on processes then do not bind it.
  bool has_vm_root = false;
  bool has_container_engine = false;
  protocol::FilterChoice filter;
  int landlock_abi = 0;
  bool landlock_files = false;

  std::string state_directory;
  std::string cache_directory;
  std::string scratch;  // a directory for a backend's files during one run

  std::optional<ImagePlan> image;
  std::string workspace;
  policy::WorkspaceMode mode = policy::WorkspaceMode::staged;
  Strategy strategy = Strategy::copy;
  StagingPlan staging;
  std::string home;         // where the private home is stored
  std::string shared_home;  // the name of the home, if --home gives one
  HomePlan home_contents;
  // The layers that a fork mounts beneath its home and its image layer, by the base name of each
  // one's storage. The topmost comes first.
  std::map<std::string, std::vector<std::string>, std::less<>> fork_layers;
  std::string profile;  // its name, if there is one
  std::vector<ProgramPlan> brought_programs;
  std::shared_ptr<const DevcontainerPlan> devcontainer;
  std::string hooks_directory;  // inside; empty if the agent has no hooks
  std::vector<StagedTreePlan> trees;
  std::vector<HiddenFromGit> hidden_from_git;
  std::vector<std::string> policy_files;  // those in a staged workspace, relative to it
  std::vector<Mount> mounts;              // a parent comes before the mounts inside it
  uint64_t tmpfs_bytes = 0;

  std::string workdir;
  std::string home_inside;         // the private home's path
  bool has_fixed_workdir = false;  // if false, it follows the caller's directory in the workspace
  // What the view needs set, such as the path of a generated file. The policy's variables win.
  std::map<std::string, std::string> view_variables;
  std::vector<std::string> java_options;  // these go before any others in JAVA_TOOL_OPTIONS
  std::vector<policy::Variable> environment;
  NetworkPlan network;
  GitPlan git;
  LimitPlan limits;

  std::vector<std::string> notices;  // printed at every start
  std::vector<std::string> caveats;  // guarantees that are weaker on this host

  [[nodiscard]] bool is_hosts_root() const { return caller_is_root && outside.uid == 0; }
  [[nodiscard]] const std::string& start_directory() const {
    return users.image_workdir.empty() ? workdir : users.image_workdir;
  }
  [[nodiscard]] const StagedTreePlan& tree_at(const std::string& path) const;
  // Whether `path`, relative to the staged tree at `tree`, is invisible to the workload.
  [[nodiscard]] bool hides(std::string_view tree, std::string_view path) const;
  // The deepest mount that contains `path`; null if none does.
  [[nodiscard]] const Mount* mount_containing(std::string_view path) const;
  // Where the workload finds `path`, which differs only without JailPlan::has_mounts.
  [[nodiscard]] std::string inside_path(const std::string& path) const;
};

// A pure function. Throws if the policy cannot be met: Unsupported, if another backend might.
Plan make_plan(const policy::Policy& policy, const Facts& facts, const BackendSpec& backend);

// The final plan of a sandbox that has started. `facts` now holds what the engine or the remote
// agent has reported, and a fallback mechanism takes over each limit that an engine has ignored.
Plan finalize_plan(Plan plan, const policy::Policy& policy, const Facts& facts);

std::string_view name_of(Strategy strategy);
std::string_view name_of(protocol::Enforcer enforcer);
std::string_view name_of(Mount::Kind kind);

struct NamedLimit {
  const char* name;
  Limit limit;
  std::string text;
};
std::vector<NamedLimit> list_limits(const LimitPlan& limits);

}  // namespace cordon::plan
