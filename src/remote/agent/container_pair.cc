#include "remote/agent/container_pair.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "confine/confirmation.h"
#include "confine/mount_points.h"
#include "confine/setup.h"
#include "sys/local_socket.h"
#include "sys/packets.h"
#include "sys/signals.h"

namespace cordon::remote {
namespace {

Fd take_descriptor(FdRef connection) {
  wait_readable(connection, std::chrono::seconds(30));
  std::optional<Packet> packet = receive_packet(connection, true);
  if (!packet || !packet->descriptor) fail("the sandbox's container does not answer");
  return std::move(packet->descriptor);
}

Process start_placeholder(Fd connection) {
  return fork_process(0, [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_other_fds({connection.get()});
    reset_signals();
    char byte = 0;
    return retry([&] { return read(connection.get(), &byte, 1); }) == 1 ? 0 : 1;
  });
}

// RLIMIT_NPROC counts all of a uid's processes, including the relay's and the Pod's pause process.
// Not all are visible from here, so this counts them by finding the lowest limit that allows a
// fork.
uint64_t count_own_processes() {
  constexpr rlim_t kMaxProcesses = 32;
  rlimit before{};
  check(getrlimit(RLIMIT_NPROC, &before), "read the limit on processes");
  rlimit trial = before;
  for (trial.rlim_cur = 1; trial.rlim_cur < kMaxProcesses; ++trial.rlim_cur) {
    check(setrlimit(RLIMIT_NPROC, &trial), "limit processes");
    try {
      spawn_process(0, [] {});
      break;
    } catch (const Error& error) {
      if (error.code() != EAGAIN) throw;
    }
  }
  check(setrlimit(RLIMIT_NPROC, &before), "limit processes");
  return trial.rlim_cur - 1;
}

// Waits until the relay container's initial shell has called exec. Otherwise its `sleep` would be
// counted, and later leave the workload a spare process.
void await_relay_exec() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  while (try_read_file(kCurrentDirectory, "/proc/1/comm") == "sh\n" && Clock::now() < deadline)
    usleep(5000);
}

// The uid's processes other than the guest, plus those that the watchdog has yet to start.
uint64_t relays_processes(const plan::LimitPlan& limits) {
  return std::max<uint64_t>(count_own_processes(), 1) - 1 + (limits.disk ? 1 : 0) +
         (limits.timeout || limits.memory ? 1 : 0);
}

protocol::GuestSetup setup_for_container(const plan::Plan& plan,
                                         const remote_message::SandboxSpec& spec) {
  protocol::GuestSetup setup = confine::setup_for(plan);
  setup.has_interfaces = spec.has_interfaces;
  setup.max_processes = plan.limits.all_processes + relays_processes(plan.limits);
  setup.rules = {{"/", Access::read}};
  std::vector<protocol::ExpectedMount>& expected = setup.mounts.list;
  expected.push_back({plan::kOwnDirectory});
  setup.mounts.has_image_volumes = true;
  for (const plan::Mount& mount : plan.mounts) {
    if (const std::optional<Access> access = confine::access_for(mount))
      setup.rules.push_back({mount.target, *access});
    if (mount.kind == plan::Mount::Kind::memory) expected.push_back({mount.target, true, false});
  }
  for (const remote_message::SyncRoot& sync_root : spec.sync_roots)
    expected.push_back({sync_root.target, sync_root.writable});
  for (const char* name : protocol::kVolumeSystemFiles)
    expected.push_back({resolve_path(join("/etc", name)).path, true, false});
  expected.push_back({"/"});
  setup.mounts.accepted = spec.accepted_mounts;
  return setup;
}

}  // namespace

Fd listen_for_guest() { return listen_abstract(protocol::kRelaySocket); }

bool can_intercept_connects() {
  uint32_t action = SECCOMP_RET_USER_NOTIF;
  const Fd self(syscall(SYS_pidfd_open, getpid(), 0));
  return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0 &&
         Fd(syscall(SYS_pidfd_getfd, self.get(), self.get(), 0));
}

confine::StartedGuest accept_guest(Fd listener, const plan::Plan& plan) {
  Fd connection(check(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept the guest"));
  listener.close();
  confine::StartedGuest guest{.channel = take_descriptor(connection)};
  guest.root = take_descriptor(connection);
  guest.process = start_placeholder(std::move(connection));
  guest.confirmed = confine::confirm_limits_inside(plan.limits, guest.root);
  return guest;
}

void confine_container_guest(const confine::StartedGuest& guest, const plan::Plan& plan,
                             const remote_message::SandboxSpec& spec) {
  if (plan.limits.cpus && plan.limits.cpus->enforcer == protocol::Enforcer::watchdog)
    fail("the engine has not limited the container's processors, or does not show that it has");
  await_relay_exec();
  protocol::instruct_guest(guest.channel, setup_for_container(plan, spec));
}

}  // namespace cordon::remote
