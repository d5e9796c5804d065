#include "supervisor/redirect.h"

#include <sched.h>
#include <unistd.h>

#include "base/error.h"
#include "confine/syn_tap.h"
#include "sys/files.h"
#include "sys/proc.h"
#include "sys/process.h"

namespace cordon::supervisor {
namespace {

// Of this process's children, only a jail's guest is in another network namespace.
Fd open_jailed_child() {
  const Fd proc = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
  const std::string own_network = read_link(proc, "self/ns/net");
  for (const std::string& pid : processes_in(proc, getpid())) {
    Fd process = try_open(proc, pid, kOpenDirectory);
    if (process && parent_process(proc, pid) == std::to_string(getpid()) &&
        try_read_link(process, "ns/net").value_or(own_network) != own_network)
      return process;
  }
  fail("the sandbox's network namespace is not Cordon's own");
}

}  // namespace

std::vector<Fd> tap_running_jail() {
  const Fd guest = open_jailed_child();
  const Fd user = open_file(guest, "ns/user", O_RDONLY);
  const Fd network = open_file(guest, "ns/net", O_RDONLY);
  std::vector<Fd> sockets;
  spawn_process(CLONE_FILES, [&] {
    // From here on, even root has no capability over the host's network.
    check(setns(user.get(), CLONE_NEWUSER), "join the sandbox's users");
    check(setns(network.get(), CLONE_NEWNET), "join the sandbox's network");
    sockets = confine::make_syn_tap();
  });
  if (sockets.empty()) fail("the kernel lacks a part of the SYN tap");
  return sockets;
}

}  // namespace cordon::supervisor
