#include "confine/namespaces.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.h"
#include "confine/syn_tap.h"
#include "sys/process.h"

namespace cordon::confine {
namespace {

void write_maps(FdRef proc, const std::string& process, Owner inside, Owner outside) {
  write_setting(proc, process + "/setgroups", "deny");
  write_setting(proc, process + "/uid_map", fmt::format("{} {} 1", inside.uid, outside.uid));
  write_setting(proc, process + "/gid_map", fmt::format("{} {} 1", inside.gid, outside.gid));
}

void raise_loopback() {
  const Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", sizeof "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  check(ioctl(socket.get(), SIOCSIFFLAGS, &request), "bring the private loopback up");
}

}  // namespace

void map_own_ids(FdRef proc, Owner ids) { write_maps(proc, "self", ids, ids); }

// The maps can be written for as long as the process that made the namespace is not reaped.
Fd make_user_namespace(FdRef proc, Owner inside, Owner outside) {
  Fd user;
  const Process maker = spawn_process(CLONE_NEWUSER | CLONE_FILES,
                                      [&] { user = open_file(proc, "self/ns/user", O_RDONLY); });
  write_maps(proc, std::to_string(maker.pid()), inside, outside);
  return user;
}

// setgroups stays allowed, as the host has agreed to that by granting subordinate gids.
void enter_user_namespace_with_subordinate_ids(const plan::Plan& plan, FdRef proc) {
  Fd user;
  {
    // The maker stays alive, because a zombie's files in /proc belong to the host's root on many
    // kernels.
    const Process maker = fork_process(CLONE_NEWUSER | CLONE_FILES, [] {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      return pause();
    });
    user = open_file(proc, fmt::format("{}/ns/user", maker.pid()), O_RDONLY);
    const auto write_map = [&](const char* name, uint32_t own, IdRange range) {
      write_setting(proc, fmt::format("{}/{}", maker.pid(), name),
                    fmt::format("0 {} 1\n1 {} {}", own, range.first, range.count));
    };
    write_map("uid_map", plan.outside.uid, plan.subordinate_ids.value().users);
    write_map("gid_map", plan.outside.gid, plan.subordinate_ids.value().groups);
  }
  if (plan.caller_is_root) check(syscall(SYS_setgroups, 0, nullptr), "drop root's groups");
  check(setns(user.get(), CLONE_NEWUSER), "enter the user namespace");
}

// Raw system calls change the ids, as libc's wrappers would signal every thread in this memory.
void enter_user_namespace(const plan::Plan& plan, FdRef proc) {
  if (!plan.caller_is_root) {
    check(unshare(CLONE_NEWUSER), "make a user namespace");
    return;
  }
  check(syscall(SYS_setgroups, 0, nullptr), "drop root's groups");
  check(setns(make_user_namespace(proc, plan.inside, plan.outside).get(), CLONE_NEWUSER),
        "enter the user namespace");
}

void set_up_network(FdRef settings) {
  raise_loopback();
  route_synthetic_addresses();
  // For the guest's DNS stub on port 53. This sysctl applies to the writer's network namespace.
  write_setting(settings, "net/ipv4/ip_unprivileged_port_start", "0");
}

void enter_remaining_namespaces(const plan::Plan& plan, FdRef proc, FdRef settings) {
  if (!plan.caller_is_root && !plan.subordinate_ids)
    write_maps(proc, "self", plan.inside, plan.outside);
  if (plan.jail.has_own_namespaces) {
    check(unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP),
          "make a network namespace");
    set_up_network(settings);
    check(sethostname(plan::kHostName, std::strlen(plan::kHostName)), "set the host name");
    check(setdomainname("", 0), "clear the domain name");
  }
  // This sysctl applies to the writer's user namespace.
  if (!plan.filter.allow_nesting) write_setting(settings, "user/max_user_namespaces", "0");
  const auto [uid, gid] = plan.inside;
  check(syscall(SYS_setresgid, gid, gid, gid), "take the workload's group id");
  check(syscall(SYS_setresuid, uid, uid, uid), "take the workload's user id");
}

}  // namespace cordon::confine
