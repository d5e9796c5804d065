// Every decision about a sandbox, as a value. Those who carry it out decide nothing.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/guarantees.h"
#include "plan/host/cgroup_facts.h"
#include "plan/network_plan.h"
#include "policy/policy.h"
#include "sys/files.h"
#include "sys/lent_ids.h"

namespace cordon {

struct Facts;

inline constexpr const char* kOwnFolder = "/run/cordon";
inline constexpr const char* kGuestPath = "/run/cordon/cordon-guest";
// An empty directory, for the mounts that put a cover or a pin back.
inline constexpr const char* kSpareFolder = "/run/cordon/spare";
inline constexpr const char* kHostName = "cordon";
inline constexpr const char* kProcessors = "/sys/devices/system/cpu";
inline constexpr const char* kSharedHomes = "homes";  // in the state folder

// One step of building the sandbox's file tree. The same list yields the Landlock rules.
struct Mount {
  enum class Kind {
    host,       // a host file or folder
    device,     // a host device
    socket,     // a host socket
    storage,    // a folder that the sandbox keeps: its home, or its copy of the workspace
    overlay,    // `source` below, and the tree's upper layer above
    image,      // as `overlay`, for the root
    memory,     // an empty tmpfs
    processes,  // a /proc of its own
    terminals,  // a /dev/pts of its own
    folder,     // an empty, read-only folder
    link,       // with `source` as its text
    file,       // read-only, with `source` as its content
    seed,       // as `file`, but writable and made only if it is not there yet
    mask,       // an empty stand-in for whatever is there
    pin,        // a host directory or link that cannot be renamed or removed
    freeze,     // whatever is there, read-only
  };

  Kind kind = Kind::host;
  std::string target;
  std::string source;
  const char* reason = "";
  bool writable = false;
  bool is_folder = true;
  // Never true inside the host's files or staged ones, where that would leave a placeholder.
  bool make_target = false;
  bool optional = false;  // passed over if the target does not exist
  // For root: the owner on disk whose files become the workload's.
  std::optional<Owner> shifted_owner;
  bool is_link = false;    // the host's file that a mask or a pin lies on
  bool is_closed = false;  // a `folder` inside something writable, which takes a mount of its own
  // It lies on a host's file, and is put back if the host replaces that file.
  bool is_watched = false;
  // A read-only host directory, shown through an overlay. The masks in it then lie on the
  // overlay's entries, which nothing that the host does can replace.
  bool is_layered = false;
};

// A host folder whose changes are held back.
struct StagedTreePlan {
  std::string path;
  Strategy strategy = Strategy::overlay;
  std::string storage;
  std::vector<std::string> hidden;  // relative to `path`
};

// Hidden paths in one git work tree, relative to it.
struct HiddenFromGit {
  std::string work_tree;
  std::vector<std::string> paths;
};

enum class Enforcer {
  cgroup_v2,
  cgroup_v1,
  rlimit,
  watchdog,
  timer,
  engine,  // until the start shows what the engine has done
  guest,
};
constexpr Enforcer last_value(Enforcer /*any*/) { return Enforcer::guest; }

struct Limit {
  uint64_t value = 0;  // in the unit that Limits has it
  Enforcer enforcer = Enforcer::watchdog;
};

inline constexpr uint64_t kCpuPeriod = 100'000;  // microseconds

struct LimitPlan {
  std::optional<Limit> memory;
  std::optional<Limit> cpus;
  std::optional<Limit> pids;  // never empty
  std::optional<Limit> disk;
  std::optional<Limit> timeout;
  bool guards_free_space = false;
  uint64_t all_processes = 0;     // the limit on the command's, and room for Cordon's own
  uint64_t engine_processes = 0;  // that share Cordon's cgroups with the sandbox
  uint64_t engine_memory = 0;
  CgroupFacts cgroups;

  // What a cgroup must hold for this controller: bytes, microseconds in each period, or a count.
  [[nodiscard]] std::optional<uint64_t> setting_for(std::string_view controller) const;
};

struct FilterChoice {
  bool allow_nesting = false;
  bool hold_renames = false;
  bool forbid_set_id = false;
  bool hold_connects = false;
  // Each command then gets a second filter, which does all the holding.
  bool trace = false;
  [[nodiscard]] bool has_listener() const { return !trace && (hold_renames || hold_connects); }
  bool operator==(const FilterChoice&) const = default;
};

struct ImagePlan {
  std::string name;
  std::string id;
  std::string root;
  // Of what the sandbox changes in it. Empty if it is read-only.
  std::string storage;
  bool is_copy = false;
};

struct MachinePlan {
  std::string accelerator;
  std::string reason;  // for that one
  uint64_t memory = 0;
  uint32_t processors = 0;
  bool is_prepared = false;  // else its start takes long, and may fetch something

  [[nodiscard]] std::string text() const;
};

struct FarPlan {
  std::string place;  // as messages name it
  std::string image;  // that its engine pulls
  std::string manifest;
  std::string expense;  // what will be paid for, if the user agrees
  bool needs_other_kernel = false;
  bool needs_closed_network = false;  // by a risk that was asked for, or by the ceiling
  bool has_usual_cpus = false;        // its backend's own limit, which nobody asked for
};

struct Plan {
  std::string name;
  Guarantees guarantees;
  std::map<std::string, std::string> backend_options;
  std::optional<MachinePlan> machine;  // added by a backend that has one
  std::optional<FarPlan> far;          // which its backend completes

  bool is_fleeting = false;  // no later run is expected
  bool is_detached = false;  // it has no main command, and its supervisor does nothing else
  bool caller_is_root = false;
  Owner inside;                 // the workload's ids as it sees them
  Owner outside;                // and as the host does
  std::optional<LentIds> lent;  // the ids after 0, for root in an image
  CapabilitySet capabilities = 0;
  FilterChoice filter;
  int landlock_abi = 0;
  bool landlock_files = false;

  std::string state_folder;
  std::string cache_folder;
  std::string scratch;  // for what a backend needs on the disk during one run

  std::optional<ImagePlan> image;
  std::string workspace;
  WorkspaceMode mode = WorkspaceMode::staged;
  Strategy strategy = Strategy::overlay;
  std::string home;         // where the private home is stored
  std::string shared_home;  // its name, if it has one
  std::vector<StagedTreePlan> trees;
  std::vector<HiddenFromGit> hidden_from_git;
  std::vector<std::string> policy_files;  // those in a staged workspace, relative to it
  std::vector<Mount> mounts;              // a folder's before those inside it
  uint64_t memory_folder_bytes = 0;

  std::string workdir;
  std::string home_inside;         // the private home's path
  bool has_fixed_workdir = false;  // else it follows the caller around the workspace
  std::vector<Variable> environment;
  NetworkPlan network;
  LimitPlan limits;

  std::vector<std::string> notices;  // said at every start
  std::vector<std::string> caveats;  // guarantees that rest on a lesser mechanism on this host

  [[nodiscard]] bool is_hosts_root() const { return caller_is_root && outside.uid == 0; }
  [[nodiscard]] const StagedTreePlan& tree_at(const std::string& path) const;
  // Whether the workload would miss `path` of the staged tree at `tree`.
  [[nodiscard]] bool hides(std::string_view tree, std::string_view path) const;
  // The deepest step that provides `path`; null if none does.
  [[nodiscard]] const Mount* cover_of(std::string_view path) const;
  // Where the workload finds `path`, which differs only under FileView::rules.
  [[nodiscard]] std::string inside_path(const std::string& path) const;
};

// A pure function. Throws if the policy cannot be met: Unsupported, if another backend might.
Plan make_plan(const Policy& policy, const Facts& facts, const Guarantees& guarantees);

std::string_view name_of(Strategy strategy);
std::string_view name_of(Enforcer enforcer);
std::string_view name_of(Mount::Kind kind);

struct NamedLimit {
  const char* name;
  Limit limit;
  std::string text;
};
std::vector<NamedLimit> list_limits(const LimitPlan& limits);

}  // namespace cordon
