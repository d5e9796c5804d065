// What the user asked for, as a plain value. Paths are as they were written.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/agent.h"
#include "policy/command_rules.h"
#include "policy/git_access.h"
#include "policy/image_name.h"
#include "policy/network.h"
#include "policy/sandbox_name.h"
#include "sys/capabilities.h"

namespace cordon::policy {

enum class WorkspaceMode { staged, copy, direct, readonly };
std::string_view name_of(WorkspaceMode mode);
WorkspaceMode parse_workspace_mode(std::string_view text);

enum class Risk { low, medium, high };
Risk parse_risk(std::string_view text);
std::string_view name_of(Risk risk);

// The backend that is preferred at the default risk, so naming it explicitly changes nothing.
inline constexpr const char* kDefaultBackend = "namespace";

struct Variable {
  std::string name;
  std::optional<std::string> value;  // none: the caller's own value, if there is one
  bool operator==(const Variable&) const = default;
};

// Threads count too, and a parallel build on a large machine has thousands.
inline constexpr uint64_t kDefaultProcesses = 8192;

struct Limits {
  std::optional<uint64_t> memory;  // bytes
  std::optional<uint64_t> cpus;    // thousandths of a processor
  std::optional<uint64_t> pids;
  std::optional<uint64_t> disk;  // bytes
  std::optional<std::chrono::milliseconds> timeout;
};

// A file that the private home starts with.
struct Seed {
  std::string path;  // relative to the home
  std::string content;
};

// A file or directory that Cordon has made for a build step.
struct StepMount {
  // In the image store if absolute, or else in the sandbox's directory. Empty for a tmpfs.
  std::string source;
  std::string target;
  bool writable = false;
  bool is_directory = true;
};

struct Devcontainer;
struct Setting;

// One option as it was given, or one value of a key in a file.
struct Assignment {
  const Setting* setting = nullptr;
  std::string value;
  std::string origin;         // "FILE:LINE"; empty for the command line
  bool is_inherited = false;  // from the ceiling, the user's settings or a profile

  [[nodiscard]] std::string_view option() const;
  // "--allow example.com" or "--ask", as on the command line.
  [[nodiscard]] std::string text() const;
};

struct PolicyFile {
  std::vector<Assignment> assignments;
  std::vector<std::string_view> options;  // every option that the file sets, even to an empty list
};

struct Policy {
  std::optional<std::string> backend;  // none: the fastest that meets the risk
  std::optional<Risk> risk;            // none: the named backend's own, else medium
  std::map<std::string, std::string> backend_options;
  std::optional<ImageName> image;
  // Set for a build step, whose sandbox shows the image and these mounts, and nothing else.
  std::optional<std::vector<StepMount>> step_mounts;
  bool trace = false;
  bool uses_devcontainer = false;
  std::string devcontainer_file;                     // empty: the one in the usual place
  std::shared_ptr<const Devcontainer> devcontainer;  // read once all layers are known

  std::optional<std::string> workspace;
  WorkspaceMode mode = WorkspaceMode::staged;
  std::optional<std::string> workdir;
  std::vector<std::string> read_only;
  std::vector<std::string> read_write;
  std::vector<std::string> hidden;
  std::vector<std::string> shown;  // files of the project that are not masked
  std::optional<uint64_t> copy_limit;
  std::vector<std::string> caches;  // the names of tools
  std::vector<std::string> sockets;
  std::vector<std::string> devices;
  bool gpu = false;
  bool auto_apply = false;
  std::optional<SandboxName> home;  // the name of a private home that sandboxes share
  std::vector<Seed> seeds;

  std::vector<Variable> variables;
  std::vector<std::string> variable_files;
  // How many entries of the two lists above come from policy files. --env and --env-file both
  // override those entries.
  size_t early_variables = 0;
  size_t early_variable_files = 0;
  std::optional<std::string> user;
  bool sudo = false;
  // No option sets this. It is the USER[:GROUP] of each command that names none, if that is not
  // `user`. Only a sandbox with several ids has other users than that one and root.
  std::string command_user;
  // For `cordon cp`, in place of the image's user and home: where the last start had the private
  // home, or empty for the caller's own path.
  std::optional<std::string> last_image_home;
  CapabilitySet capabilities = 0;
  CapabilitySet max_capabilities = ~CapabilitySet{0};  // the most that the ceiling allows
  bool allow_nesting = false;
  bool engine = false;  // a private container engine, in a VM
  // Set by `serve`: unless `user` or the image names another, the commands' user is `user`, with
  // the home /home/user.
  bool is_served = false;

  NetworkPolicy network;
  GitAccess git;
  AgentPolicy agent;
  Limits limits;
  CommandRules commands;

  std::vector<Assignment> assignments;  // the assignments that built this policy
  std::vector<std::string> files;    // the policy files that were read, and the env files they name
  PolicyFile ceiling;                // also applies to rules that are added later
  std::vector<std::string> notices;  // tell the user which settings were ignored

  // A later value replaces an earlier one, and lists accumulate. Throws on an invalid value.
  void assign(const Assignment& assignment);
};

}  // namespace cordon::policy
