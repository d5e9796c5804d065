#include "backend/engine/oci.h"

#include "base/json.h"
#include "base/text.h"
#include "confine/syscall_rules.h"

namespace cordon::backend {
namespace {

constexpr const char* kLowPorts = "net.ipv4.ip_unprivileged_port_start";

// Engines use JSON, whose strings must be UTF-8.
std::string as_text(const std::string& path) {
  if (!is_utf8(path))
    fail("a container engine cannot be given the path {}, which is not UTF-8", path);
  return path;
}

// What the engine's own filter allows. The guest narrows that.
Argv allowed_calls() {
  Argv names;
  const auto add = [&](const confine::CallGroup& group) {
    for (const std::string_view name : split(group.calls, ' ')) names.emplace_back(name);
  };
  for (const confine::CallGroup& group : confine::kAllowedCalls) add(group);
  add(confine::kExaminedCalls);
  return names;
}

Json seccomp_profile() {
  return {{"defaultAction", "SCMP_ACT_ERRNO"},
          {"defaultErrnoRet", ENOSYS},
          {"syscalls", Json::array({{{"names", allowed_calls()}, {"action", "SCMP_ACT_ALLOW"}}})}};
}

std::string write_json(const Container& container, const char* name, const Json& json) {
  std::string path = join(container.plan.scratch, name);
  create_file(kCurrentDirectory, path, json.dump(), 0600);
  return path;
}

Json mount_of(const std::string& target, const char* type, const std::string& source,
              const Argv& options) {
  return {{"destination", as_text(target)},
          {"type", type},
          {"source", as_text(source)},
          {"options", options}};
}

Json mounts_of(const Container& container) {
  const Layout& layout = container.layout;
  Json mounts = Json::array({mount_of("/proc", "proc", "proc", {"nosuid", "nodev", "noexec"})});
  // gVisor provides its own /dev and /sys.
  if (container.plan.engine.configures_kernel) {
    mounts.push_back(mount_of("/dev", "tmpfs", "tmpfs", {"nosuid", "mode=755", "size=64k"}));
    mounts.push_back(
        mount_of("/dev/pts", "devpts", "devpts",
                 {"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "max=512"}));
    mounts.push_back(mount_of("/sys", "sysfs", "sysfs", {"nosuid", "nodev", "noexec", "ro"}));
  }
  for (const auto& [target, bind] : layout.binds) {
    mounts.push_back(bind.source.empty() ? mount_of(target, "tmpfs", "tmpfs", layout.tmpfs_options)
                                         : mount_of(target, "bind", bind.source,
                                                    {"rbind", "rprivate", "nosuid", "nodev",
                                                     bind.writable ? "rw" : "ro"}));
  }
  return mounts;
}

Json resources_of(const Container& container) {
  Json resources = {{"devices", Json::array({{{"allow", false}, {"access", "rwm"}}})}};
  if (const auto bytes = container.limit("memory"))
    resources.set("memory", {{"limit", *bytes}, {"swap", *bytes}});
  if (const auto quota = container.limit("cpu"))
    resources.set("cpu", {{"quota", *quota}, {"period", plan::kCpuPeriod}});
  resources.set("pids", {{"limit", container.limit("pids").value()}});
  return resources;
}

// Under gVisor the guest starts as root, to set that kernel's process limit, and then drops root.
Json process_of(const Container& container) {
  const bool starts_as_root = !container.plan.engine.configures_kernel;
  const Owner user = starts_as_root ? Owner() : container.plan.outside;
  const Argv kept = starts_as_root ? Argv{"CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE", "CAP_SETUID",
                                          "CAP_SETGID",    "CAP_SETPCAP",      "CAP_NET_ADMIN"}
                                   : Argv();
  return {{"args", container.guest},
          {"cwd", "/"},
          {"user", {{"uid", user.uid}, {"gid", user.gid}}},
          {"noNewPrivileges", true},
          {"capabilities", {{"bounding", kept}, {"effective", kept}, {"permitted", kept}}}};
}

Json linux_of(const Container& container) {
  Json settings = {{"namespaces", Json::array()}};
  for (const char* type : {"pid", "mount", "network", "ipc", "uts"})
    settings.member("namespaces").push_back({{"type", type}});
  if (!container.plan.engine.configures_kernel) return settings;
  settings.member("namespaces").push_back({{"type", "cgroup"}});
  settings.update({{"seccomp", seccomp_profile()},
                   {"sysctl", {{kLowPorts, "0"}}},
                   {"cgroupsPath", "/" + container.name},
                   {"resources", resources_of(container)},
                   {"maskedPaths", Json::array({"/sys/firmware"})}});
  for (const plan::Mount& mount : container.plan.mounts) {
    if (is_within(parent_of(mount.target), "/proc"))
      settings.member(mount.kind == plan::Mount::Kind::mask ? "maskedPaths" : "readonlyPaths")
          .push_back(mount.target);
  }
  return settings;
}

// --mount takes a line of CSV, whose reader drops a carriage return and so names another file.
std::string field(std::string_view key, const std::string& path) {
  if (path.find('\r') != std::string::npos)
    fail("this engine cannot be given the path {}, which has a carriage return", path);
  std::string text = fmt::format("\"{}=", key);
  for (const char letter : as_text(path)) text.append(letter == '"' ? 2 : 1, letter);
  return text + '"';
}

}  // namespace

std::string write_oci_spec(const Container& container) {
  const Bind& root = container.layout.root;
  return write_json(container, "config.json",
                    {{"ociVersion", "1.0.2"},
                     {"hostname", plan::kHostName},
                     {"root", {{"path", as_text(root.source)}, {"readonly", !root.writable}}},
                     {"process", process_of(container)},
                     {"mounts", mounts_of(container)},
                     {"linux", linux_of(container)}});
}

std::string seccomp_profile_text() { return seccomp_profile().dump(); }

Argv bind_option(const std::string& target, const Bind& bind) {
  return {"--mount", fmt::format("type=bind,{},{}{}", field("source", bind.source),
                                 field("target", target), bind.writable ? "" : ",ro=true")};
}

// Labels are disabled, as SELinux would deny a labelled container all of the user's files.
Argv run_options(const Container& container) {
  const Owner user = container.plan.outside;
  Argv argv = {
      "--rm",
      "--name=" + container.name,
      "--label=cordon=1",
      "--log-driver=none",
      "--init=false",
      fmt::format("--hostname={}", plan::kHostName),
      fmt::format("--user={}:{}", user.uid, user.gid),
      "--network=none",
      "--ipc=private",
      fmt::format("--sysctl={}=0", kLowPorts),
      "--cap-drop=ALL",
      "--security-opt=no-new-privileges",
      "--security-opt=label=disable",
      "--security-opt=seccomp=" + write_json(container, "seccomp.json", seccomp_profile())};
  for (const auto& [target, bind] : container.layout.binds) {
    append(argv,
           bind.source.empty()
               ? Argv{"--tmpfs", target + ":" + join_strings(container.layout.tmpfs_options, ",")}
               : bind_option(target, bind));
  }
  return argv;
}

Argv limit_options(const Container& container,
                   const std::function<bool(const char* controller)>& can_limit) {
  Argv argv;
  if (const auto bytes = container.limit("memory"); bytes && can_limit("memory"))
    append(argv, {fmt::format("--memory={}", *bytes), fmt::format("--memory-swap={}", *bytes)});
  if (const auto quota = container.limit("cpu"); quota && can_limit("cpu"))
    append(argv, {fmt::format("--cpu-quota={}", *quota),
                  fmt::format("--cpu-period={}", plan::kCpuPeriod)});
  argv.push_back(
      fmt::format("--pids-limit={}", can_limit("pids") ? container.limit("pids").value() : 0));
  return argv;
}

}  // namespace cordon::backend
