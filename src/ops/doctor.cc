#include "ops/doctor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backend/registry.h"
#include "base/error.h"
#include "base/text.h"
#include "plan/host/place.h"
#include "runtime/run.h"
#include "runtime/select.h"
#include "state/sandbox_directory.h"
#include "sys/landlock.h"
#include "sys/process.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

using Level = Finding::Level;

class ThrowawayProject {
 public:
  ThrowawayProject() {
    const std::string chosen = environment_value("TMPDIR");
    path = join(chosen.starts_with('/') ? chosen : "/tmp", "cordon-doctor-" + random_hex(6));
    make_directory(kCurrentDirectory, path, S_IRWXU);
    make_directory(kCurrentDirectory, join(path, "directory"), S_IRWXU);
    create_file(kCurrentDirectory, join(path, "directory/file"), "kept\n", 0600);
  }
  ThrowawayProject(const ThrowawayProject&) = delete;
  ThrowawayProject& operator=(const ThrowawayProject&) = delete;
  ~ThrowawayProject() {
    try {
      remove_tree(kCurrentDirectory, path);
    } catch (const Error&) {
      return;
    }
  }

  [[nodiscard]] runtime::RunRequest request(const std::string& script,
                                            policy::Policy policy) const {
    if (!policy.backend) policy.backend = policy::kDefaultBackend;
    policy.workspace = path;
    return {.policy = std::move(policy),
            .discarded = true,
            .terminal = supervisor::TerminalChoice::never,
            .command = {"/bin/sh", "-c", "exec </dev/null >/dev/null 2>&1; " + script}};
  }

  [[nodiscard]] runtime::RunResult run(const std::string& script,
                                       const policy::Policy& policy) const {
    return runtime::run_sandbox(request(script, policy), [](const std::string&) {});
  }

  std::string path;
};

Finding examine_kernel() {
  utsname names{};
  uname(&names);
  const auto parts = split(names.release, '.');
  const auto number = [&](size_t index) {
    return std::strtol(std::string(parts.at(index)).c_str(), nullptr, 10);
  };
  if (parts.size() >= 2 && std::pair(number(0), number(1)) >= std::pair(5L, 14L)) {
    return {"kernel", Level::ok, fmt::format("Linux {}", names.release)};
  }
  return {"kernel", Level::failed, fmt::format("Linux {} is too old", names.release),
          "use Linux 5.14 or newer"};
}

Finding examine_landlock(int abi) {
  if (abi < kLandlockFilesAbi) {
    return {"landlock", Level::limited,
            "no Landlock file rules, so files are guarded by mounts alone",
            "use Linux 5.19 or newer, with landlock in the kernel's lsm= list"};
  }
  if (abi < kLandlockSocketsAbi) {
    return {"landlock", Level::limited,
            fmt::format("Landlock version {}: a host's Unix socket inside a shown directory can be "
                        "connected to",
                        abi),
            "show no directory that holds a socket, or use a kernel with Landlock version 9"};
  }
  return {"landlock", Level::ok, fmt::format("Landlock version {}", abi)};
}

Finding examine_staging(const runtime::RunResult& result, const ThrowawayProject& project) {
  if (result.changes.empty() ||
      try_read_file(kCurrentDirectory, join(project.path, "directory/file")) != "kept\n") {
    return {"staging", Level::failed, "a deletion inside was not held back",
            "report this as a bug"};
  }
  const std::string& obstacle = result.plan.staging.sharing_obstacle;
  if (obstacle.empty())
    return {"staging", Level::ok,
            "changes are staged in a private tree, which can share large directories"};
  return {"staging", Level::limited, "large directories are copied and not shared: " + obstacle,
          "keep projects and CORDON_STATE_DIR on a local disk, such as ext4, XFS or Btrfs"};
}

Finding examine_limit(const char* id, const std::optional<plan::Limit>& limit) {
  const std::string text =
      fmt::format("--{} is enforced by {}", id, plan::name_of(limit.value().enforcer));
  if (limit->enforcer != protocol::Enforcer::watchdog) return {id, Level::ok, text};
  return {id, Level::limited, text + ", which is approximate",
          "for an exact limit, use cgroup v2 and a login session with `systemd --user`"};
}

void examine_sandbox(std::vector<Finding>& findings) {
  const ThrowawayProject project;
  const runtime::RunResult plain =
      project.run("rm -r directory && grep -q cordon-guest /proc/1/comm", {});
  if (plain.outcome.exit_code != 0) {
    fail("a test command ended with status {}. {}", plain.outcome.exit_code, plain.outcome.message);
  }
  findings.push_back(
      {"sandbox", Level::ok,
       fmt::format("a {} sandbox started and ran a command", plain.plan.backend.name)});
  findings.push_back(examine_staging(plain, project));

  const runtime::RunResult limited = project.run(
      "true", {.limits = {.memory = 256 << 20, .cpus = 1000, .pids = 64, .disk = 64 << 20}});
  if (limited.outcome.exit_code != 0) {
    return findings.push_back({"limits", Level::failed, limited.outcome.message});
  }
  findings.push_back(examine_limit("memory", limited.plan.limits.memory));
  findings.push_back(examine_limit("cpus", limited.plan.limits.cpus));
  findings.push_back(examine_limit("pids", limited.plan.limits.pids));
}

// Runs the sandbox in a child process, because a run may move its caller into a cgroup.
std::optional<std::string> try_start(const policy::Policy& policy,
                                     const ThrowawayProject& project) {
  Pipe reason = make_pipe();
  Process child = fork_process(0, [&] {
    protocol::Outcome outcome;
    try {
      outcome = project.run("true", policy).outcome;
    } catch (const Error& error) {
      outcome.message = error.what();
    }
    write_all(reason.write, outcome.message, "the reason");
    return outcome.exit_code;
  });
  reason.write.close();
  const std::string message = read_all(reason.read);
  const int status = child.wait();
  if (status == 0) return std::nullopt;
  return message.empty() ? "a trial run " + describe_status(status) : message;
}

void examine_backend(const backend::Backend& backend, const policy::Policy& given,
                     BackendFinding& finding) {
  const ThrowawayProject project;
  finding.obstacle = backend.obstacle(plan::find_place(project.path), true);
  if (finding.obstacle || finding.is_remote) return;
  const policy::Policy policy{.backend = finding.name, .backend_options = given.backend_options};
  finding.machine = runtime::explain_sandbox(project.request("true", policy)).machine;
  if (!finding.machine || finding.machine->is_prepared)
    finding.obstacle = try_start(policy, project);
}

std::string suggest_other_backends(const std::vector<BackendFinding>& backends) {
  std::vector<std::string> ways;
  for (const BackendFinding& backend : backends) {
    if (!backend.obstacle && !backend.is_remote && backend.name != policy::kDefaultBackend)
      ways.push_back(
          fmt::format("--backend {}{}", backend.name,
                      backend.risk == policy::Risk::low ? " (trusted code, no network)" : ""));
  }
  return ways.empty() ? "" : "until then, use " + join_strings(ways, ", or ");
}

}  // namespace

std::vector<BackendFinding> examine_backends(const policy::Policy& policy) {
  std::vector<BackendFinding> findings;
  for (const backend::Backend* backend : backend::all_backends()) {
    const plan::BackendSpec spec = backend->spec();
    findings.push_back({std::string(spec.name), spec.risk(), spec.is_remote()});
    try {
      examine_backend(*backend, policy, findings.back());
    } catch (const Error& error) {
      findings.back().obstacle = error.what();
    }
  }
  return findings;
}

std::vector<Finding> examine_host(const std::vector<BackendFinding>& backends) {
  std::vector<Finding> findings = {examine_kernel(), examine_landlock(landlock_abi())};
  try {
    examine_sandbox(findings);
  } catch (const Error& error) {
    findings.push_back({"sandbox", Level::failed, error.what(), suggest_other_backends(backends)});
  }
  return findings;
}

bool is_usable(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Level::failed, &Finding::level) == 0;
}

std::string_view name_of(Level level) {
  return std::array{"ok", "limited", "failed"}.at(static_cast<size_t>(level));
}

}  // namespace cordon::ops
