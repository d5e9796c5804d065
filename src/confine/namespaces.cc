#include "confine/namespaces.h"

#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "sys/error.h"

namespace cordon {
namespace {

void write_maps(FdRef proc, const std::string& process, Owner inside, Owner outside) {
  write_setting(proc, process + "/setgroups", "deny");
  write_setting(proc, process + "/uid_map", fmt::format("{} {} 1", inside.uid, outside.uid));
  write_setting(proc, process + "/gid_map", fmt::format("{} {} 1", inside.gid, outside.gid));
}

bool raise_loopback() {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", sizeof "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return socket && ioctl(socket.get(), SIOCSIFFLAGS, &request) == 0;
}

// This setting belongs to the writer's own user namespace.
bool forbid_nesting(FdRef settings) {
  const Fd limit(openat(settings.get(), "user/max_user_namespaces", O_WRONLY | O_CLOEXEC));
  return limit && write(limit.get(), "0", 1) == 1;
}

}  // namespace

// A process in a new user namespace that shares its parent's memory and descriptors, which makes it
// cheap. It therefore only makes system calls: it must not allocate or throw.
struct InnerNamespaces::Helper {
  static constexpr std::array kOwned = {"self/ns/net", "self/ns/ipc", "self/ns/uts"};

  Helper(FdRef proc_folder, const Plan* work, Owner inside, Owner outside)
      : proc(proc_folder), plan(work) {
    pid = check(clone(run, stack.data() + stack.size(),
                      CLONE_VM | CLONE_FILES | CLONE_NEWUSER | SIGCHLD, this),
                "make a user namespace");
    try {
      write_maps(proc, std::to_string(pid), inside, outside);
      user = open_file(proc, fmt::format("{}/ns/user", pid), O_RDONLY);
      write_all(mapped.write, "x", "to a helper");
    } catch (const Error&) {
      end();
      throw;
    }
  }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() { end(); }

  void end() const {
    if (pid <= 0) return;
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }

  void wait() {
    int status = 0;
    check(waitpid(std::exchange(pid, 0), &status, 0), "wait for a helper");
    if (status != 0) throw_errno(error, failed_step, {});
  }

  static int run(void* self) {
    Helper& helper = *static_cast<Helper*>(self);
    const char* failed = helper.plan != nullptr ? helper.make_namespaces() : nullptr;
    if (failed != nullptr) {
      helper.error = errno;
      helper.failed_step = failed;
    }
    char signal = 0;
    return read(helper.mapped.read.get(), &signal, 1) == 1 && failed == nullptr ? 0 : 1;
  }

  // Returns the step that failed, if one did.
  const char* make_namespaces() {
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0) return "make a network namespace";
    if (!raise_loopback()) return "bring the private loopback up";
    if (sethostname(kHostName, std::strlen(kHostName)) < 0 || setdomainname("", 0) < 0) {
      return "set the host name";
    }
    if (!plan->filter.allow_nesting && !forbid_nesting(settings)) return "forbid nested namespaces";
    for (size_t index = 0; index < kOwned.size(); ++index) {
      owned[index] = Fd(openat(proc.get(), kOwned[index], O_RDONLY | O_CLOEXEC));
      if (!owned[index]) return "open a new namespace";
    }
    return nullptr;
  }

  FdRef proc;
  const Plan* plan;
  // Opened now, because the parent is about to cover it with a read-only mount.
  Fd settings = open_file(proc, "sys", O_PATH);
  Pipe mapped = make_pipe();
  pid_t pid = 0;
  Fd user;
  std::array<Fd, kOwned.size()> owned;
  int error = EIO;
  const char* failed_step = "make the sandbox's namespaces";
  alignas(16) std::array<char, 32 << 10> stack;
};

void map_own_ids(Owner ids) { write_maps(kCurrentFolder, "/proc/self", ids, ids); }

Fd make_shifting_namespace(FdRef proc, Owner on_disk, Owner workload) {
  return std::move(
      std::make_unique<InnerNamespaces::Helper>(proc, nullptr, on_disk, workload)->user);
}

InnerNamespaces::InnerNamespaces(const Plan& plan, FdRef proc)
    : plan_(plan), helper_(std::make_unique<Helper>(proc, &plan, plan.inside, plan.outside)) {}

InnerNamespaces::~InnerNamespaces() = default;

void InnerNamespaces::enter() {
  helper_->wait();
  // Only root can shed its groups, and only from outside.
  if (plan_.caller_is_root) check(setgroups(0, nullptr), "drop root's groups");
  check(setns(helper_->user.get(), CLONE_NEWUSER), "enter the user namespace");
  for (const Fd& owned : helper_->owned) check(setns(owned.get(), 0), "enter a namespace");
  check(unshare(CLONE_NEWCGROUP), "make a cgroup namespace");
  const auto [uid, gid] = plan_.inside;
  check(setresgid(gid, gid, gid), "take the workload's group id");
  check(setresuid(uid, uid, uid), "take the workload's user id");
}

}  // namespace cordon
