#include "plan/host/facts.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "plan/host/home_sources.h"
#include "plan/host/overlay_facts.h"
#include "plan/host/policy_files.h"
#include "plan/host/ssh_includes.h"
#include "plan/host/variable_files.h"
#include "plan/plan.h"
#include "sys/landlock.h"
#include "sys/tree.h"

namespace cordon::plan {
namespace {

constexpr std::array kSystemDirectories = {"/usr",   "/bin",       "/sbin",      "/lib",
                                           "/lib32", "/lib64",     "/libx32",    "/etc",
                                           "/opt",   "/nix/store", "/gnu/store", kProcessors};

// Group membership or a careless mode can leave these readable.
constexpr std::array kSystemSecrets = {
    "/etc/shadow",          "/etc/shadow-",         "/etc/gshadow",     "/etc/gshadow-",
    "/etc/ssl/private",     "/etc/pki/tls/private", "/etc/krb5.keytab", "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d", "/etc/kubernetes",      "/etc/rancher",     "/etc/wireguard",
    "/etc/openvpn",         "/etc/letsencrypt"};

void find_system_secrets(Facts& facts) {
  for (const char* path : kSystemSecrets) {
    if (!try_stat(kCurrentDirectory, path)) continue;
    const ResolvedPath secret = resolve_path(path);
    if (!secret.exists()) continue;
    const mode_t needed = secret.is_directory() ? S_IXOTH : S_IROTH;
    const bool readable = facts.place.caller.is_root
                              ? (secret.status.st_mode & needed) != 0
                              : access(path, secret.is_directory() ? X_OK : R_OK) == 0;
    facts.system_secrets.push_back({secret, readable});
  }
}

void find_system(Facts& facts) {
  for (const char* path : kSystemDirectories) {
    ResolvedPath directory = resolve_path(path);
    if (directory.is_directory()) facts.system_directories.push_back(std::move(directory));
  }
  find_system_secrets(facts);
  facts.hosts_file = resolve_path("/etc/hosts");
  facts.accounts_file = resolve_path("/etc/passwd");
  facts.ssh_includes = find_ssh_includes();
}

ResolvedPath resolve_option(std::string_view option, const std::string& written,
                            const Place& place) {
  ResolvedPath path =
      resolve_path(absolute_path(written, place.current_directory, place.caller.home.path));
  if (path.exists()) return path;
  if (path.error == ENOENT && !path.links.empty()) {
    fail("{} {}: it leads by a link to {}, which does not exist", option, written, path.path);
  }
  fail("{} {}: {}", option, written, describe_errno(path.error));
}

bool is_device(mode_t mode) { return S_ISCHR(mode) || S_ISBLK(mode); }

std::vector<ResolvedPath> resolve_files(std::string_view option,
                                        const std::vector<std::string>& paths, const Place& place) {
  std::vector<ResolvedPath> resolved;
  for (const std::string& written : paths) {
    const mode_t mode =
        resolved.emplace_back(resolve_option(option, written, place)).status.st_mode;
    if (S_ISSOCK(mode)) fail("{} {}: it is a socket; use --socket", option, written);
    if (is_device(mode)) fail("{} {}: it is a device; use --device", option, written);
  }
  return resolved;
}

void add_devices(const std::string& written, Facts& facts) {
  const ResolvedPath path = resolve_option("--device", written, facts.place);
  if (is_device(path.status.st_mode)) return facts.devices.push_back(path);
  const size_t before = facts.devices.size();
  if (path.is_directory() && !exposure(path.path, facts.place)) {
    walk_tree(open_without_links(path.path, kOpenDirectory),
              [&](FdRef, const std::string&, const std::string& inner, const Stat& status) {
                if (is_device(status.st_mode)) {
                  facts.devices.push_back({join(path.path, inner), path.links, 0, status});
                }
                return true;
              });
  }
  if (facts.devices.size() == before) {
    fail("--device {}: it is neither a device nor a directory of them such as /dev/dri", written);
  }
}

// A symlink in a cloned repository could pass a hidden file in as variables. A symlink that is
// hidden itself is allowed, as the user evidently knows of it.
void check_variable_files(const policy::Policy& policy, const Facts& facts) {
  const Place& place = facts.place;
  for (const std::string& written : policy.variable_files) {
    const ResolvedPath file =
        resolve_path(absolute_path(written, place.current_directory, place.caller.home.path));
    for (const Link& link : file.links) {
      if (is_within_any(file.path, facts.hidden.paths) &&
          !is_within_any(link.path, facts.hidden.paths) && is_untrusted(link.path, place))
        fail("the link {} leads to the hidden {}; name that file itself if you mean it", link.path,
             file.path);
    }
  }
}

void resolve_policy_paths(const policy::Policy& policy, Facts& facts) {
  const Place& place = facts.place;
  facts.read_only = resolve_files("--ro", policy.read_only, place);
  facts.read_write = resolve_files("--rw", policy.read_write, place);
  for (const std::string& written : policy.sockets) {
    const ResolvedPath& path =
        facts.sockets.emplace_back(resolve_option("--socket", written, place));
    if (!S_ISSOCK(path.status.st_mode)) fail("--socket {}: it is not a socket", written);
  }
  for (const std::string& written : policy.devices) add_devices(written, facts);
  for (const ResolvedPath& path : facts.read_write) {
    if (path.is_directory()) facts.place.writable.try_emplace(path.path, INT64_MAX);
  }
  facts.policy_files = find_policy_files(policy, place, facts.read_write);
  HidePlaces places{place.workspace.path,
                    place.current_directory,
                    place.caller.home.path,
                    {place.workspace.path}};
  for (const auto* paths : {&facts.read_only, &facts.read_write}) {
    for (const ResolvedPath& path : *paths) places.shown.insert(path.path);
  }
  std::vector<std::string> exact = facts.storage.hidden;
  // Hide the files that secrets come from; otherwise the command could simply read them.
  std::ranges::move(secret_files(policy, place), std::back_inserter(exact));
  if (facts.repository && facts.repository->points_back) {
    Neighbours neighbours = find_neighbours(facts.repository->directory.path, place.workspace.path);
    std::ranges::move(neighbours.paths, std::back_inserter(exact));
    facts.other_work_trees = std::move(neighbours.work_trees);
  }
  facts.hidden = find_hidden(policy.hidden, exact, places);
  check_variable_files(policy, facts);
}

void read_variables(const policy::Policy& policy, Facts& facts) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      facts.caller_variables.push_back(
          {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))});
    }
  }
  const auto read_files = [&](std::span<const std::string> files) {
    for (const std::string& file : files) {
      std::ranges::move(read_variable_file(file, facts.place),
                        std::back_inserter(facts.file_variables));
    }
  };
  read_files(std::span(policy.variable_files).first(policy.early_variable_files));
  std::ranges::copy(std::span(policy.variables).first(policy.early_variables),
                    std::back_inserter(facts.file_variables));
  read_files(std::span(policy.variable_files).subspan(policy.early_variable_files));
}

void find_imports(const policy::AgentPolicy& agent, Facts& facts) {
  for (const std::string& path : agent.imports)
    facts.imports.push_back({host_path_of(path, agent, facts.place), path});
  for (const auto* files : {&agent.login_files, &agent.settings}) {
    for (const policy::HomeFile& file : *files)
      facts.own_logins.push_back(resolve_path(host_path_of(file.path, agent, facts.place)).path);
  }
}

uint64_t installed_memory() {
  struct sysinfo machine {};
  check(sysinfo(&machine), "measure the machine's memory");
  return uint64_t{machine.totalram} * machine.mem_unit;
}

}  // namespace

std::string home_storage(const policy::Policy& policy, const Facts& facts) {
  if (!policy.home) return join(facts.storage.directory, "home");
  return join(join(facts.place.state_directory.path, kSharedHomes), policy.home->text());
}

std::string find_helper(std::string_view name) {
  const std::string own = read_link(kCurrentDirectory, "/proc/self/exe");
  const std::string path = join(join(parent_of(parent_of(own)), "libexec/cordon"), name);
  const ResolvedPath helper = resolve_path(path);
  if (!helper.exists() || !S_ISREG(helper.status.st_mode)) {
    fail("the helper program {} is missing, so nothing was run; install Cordon again", path);
  }
  return helper.path;
}

Facts gather_facts(const policy::Policy& policy, Place place, Storage storage) {
  Facts facts{std::move(place), std::move(storage), find_helper("cordon-guest")};
  const std::string& workspace = facts.place.workspace.path;
  if (!policy.image) {
    find_system(facts);
    if (policy.is_served) {
      facts.groups_file = resolve_path("/etc/group");
      facts.groups = try_read_file(kCurrentDirectory, "/etc/group").value_or("");
    }
  } else if (ResolvedPath processors = resolve_path(kProcessors); processors.is_directory()) {
    facts.system_directories = {std::move(processors)};
  }
  if (policy.image && !(policy.read_only.empty() && policy.read_write.empty()))
    find_system_secrets(facts);
  if (const Caller& caller = facts.place.caller;
      policy.image && (policy.user == "root" || policy.sudo)) {
    facts.subordinate_ids = find_subordinate_ids(caller.name, caller.ids);
    facts.can_map_subordinate_ids = caller.ids.uid == 0 || has_id_map_programs();
  }
  if (!policy.step_mounts) {
    if (policy.gpu) facts.gpu = gather_gpu_facts();
    facts.repository = find_outside_repository(workspace);
    resolve_policy_paths(policy, facts);
    facts.objects = find_object_stores(facts.place, facts.repository);
    read_variables(policy, facts);
    find_imports(policy.agent, facts);
    facts.desktop = gather_desktop_facts(policy, facts.place);
  }
  if (policy.engine && !policy.image)
    facts.container_engine = gather_container_engine_facts(facts.place);
  facts.network = gather_network_facts(policy.network, facts.place);
  facts.has_separate_cache = has_separate_cache(facts.place);
  facts.landlock_abi = landlock_abi();
  facts.memory_bytes = installed_memory();
  if (policy.is_served) facts.boot_id = random_hex(16);

  const auto mounts = read_mount_table();
  for (const MountedFilesystem& each : mounts) facts.mount_points.push_back(each.point);
  if (policy.mode == policy::WorkspaceMode::staged || policy.mode == policy::WorkspaceMode::copy) {
    facts.overlay_obstacle = find_overlay_obstacle(facts.place, mounts);
    const bool stages_git = facts.repository && facts.repository->points_back;
    for (const std::string& tree :
         {workspace, stages_git ? facts.repository->directory.path : workspace}) {
      if (!facts.sharing_obstacle) facts.sharing_obstacle = find_sharing_obstacle(tree, mounts);
      facts.has_unreported_changes |= has_unreported_changes(tree, mounts);
    }
  }
  if (!policy.step_mounts) {
    facts.toolchains = gather_toolchains(policy, facts);
    facts.git = gather_git_settings(policy, facts);
  }
  const policy::Limits& limits = policy.limits;
  if (limits.memory || limits.cpus || limits.pids) facts.cgroups = probe_cgroups(mounts);
  return facts;
}

Facts gather_remote_facts(const policy::Policy& policy, Place place, std::string guest_program) {
  Facts facts{std::move(place), {}, std::move(guest_program)};
  find_system(facts);
  facts.can_layer = false;  // the remote agent cannot replan if the kernel refuses the overlay
  facts.network = gather_network_facts(policy.network, facts.place);
  facts.landlock_abi = landlock_abi();
  facts.memory_bytes = installed_memory();
  facts.cgroups = probe_cgroups(read_mount_table());
  return facts;
}

}  // namespace cordon::plan
