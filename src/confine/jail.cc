// Building the mounts takes as long as all the other guards together, so two processes do the two
// at once. Both share the supervisor's memory and descriptors, and each suspends one supervisor
// thread while it runs, as vfork does.
//
//   first process:  namespaces -+- ids, limits, capabilities, seccomp -+- Landlock, exec
//   mounter:                    '- mounts, pivot, Landlock rules ------'
#include "confine/jail.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "confine/confirmation.h"
#include "confine/diagnosis.h"
#include "confine/filter.h"
#include "confine/namespaces.h"
#include "confine/root.h"
#include "confine/syn_tap.h"
#include "protocol/messages.h"
#include "sys/debug_log.h"
#include "sys/keyring.h"
#include "sys/limits.h"
#include "sys/mount.h"
#include "sys/poller.h"
#include "sys/signals.h"

namespace cordon::confine {
namespace {

// `were_made` means that the namespaces were created, and their first use failed.
BackendRefused refusal_of(const Error& error, bool were_made, bool caller_is_root) {
  return BackendRefused(explain_refusal(error, were_made, probe_namespace_rules(caller_is_root)),
                        error.code());
}

uint64_t first_namespaces(bool caller_is_root, bool shares_host) {
  return CLONE_NEWNS | (shares_host ? 0 : CLONE_NEWPID) | (caller_is_root ? 0 : CLONE_NEWUSER);
}

// A new procfs can be mounted only for a PID namespace of one's own; otherwise bind the host's.
Fd open_proc(bool shares_host) {
  if (!shares_host) return make_proc();
  return clone_mounts(open_file(kCurrentDirectory, "/proc", O_PATH),
                      MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, "/proc");
}

class Event {
 public:
  void set() const { eventfd_write(fd_.get(), 1); }
  [[nodiscard]] FdRef fd() const { return fd_; }

 private:
  Fd fd_{check(eventfd(0, EFD_CLOEXEC), "make an event descriptor")};
};

// The scheduler tends to run a process on the CPU of its waker, where the two would take turns.
void avoid_processor(unsigned processor) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) return;
  CPU_CLR(processor, &allowed);
  if (CPU_COUNT(&allowed) > 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

void set_resource_limits(const plan::Plan& plan) {
  // RLIMIT_NPROC is counted per user namespace, so it covers this sandbox alone. With a cgroup it
  // is one higher, so that the cgroup refuses first: only the cgroup counts its refusals.
  const bool has_cgroup =
      plan.limits.pids && plan.limits.pids->enforcer != protocol::Enforcer::rlimit;
  limit_processes(plan.limits.all_processes + (has_cgroup ? 1 : 0));
  forbid_core_dumps();
}

// Stops sharing the descriptor table. Only the descriptors that the guest expects stay open.
void arrange_descriptors(FdRef channel, const Fd& listener, std::span<const Fd> tap) {
  check(unshare(CLONE_FILES), "stop sharing descriptors");
  const auto lift = [&](FdRef fd) {
    return check(fcntl(fd.get(), F_DUPFD, protocol::kGuestFirstTapFd + tap.size()),
                 "move a descriptor");
  };
  const int spare_listener = listener ? lift(listener) : -1;
  const int spare_channel = lift(channel);
  std::vector<int> kept = bequeath_syn_tap(tap);
  kept.push_back(check(dup2(spare_channel, protocol::kGuestChannelFd), "place the channel"));
  if (listener)
    kept.push_back(check(dup2(spare_listener, protocol::kGuestListenerFd), "place the listener"));
  close_other_fds(std::move(kept));
  silence_standard_fds();
}

[[noreturn]] void run_guest(const plan::JailPlan& jail, bool with_listener) {
  std::array<const char*, 4> arguments = {"cordon-guest"};
  if (with_listener) {
    arguments[1] = jail.pauses_for_renames ? protocol::kGuestListenerArgument
                                           : protocol::kGuestUnpausedListenerArgument;
  }
  if (!jail.has_own_namespaces)
    arguments.at(with_listener ? 2 : 1) = protocol::kGuestSubreaperArgument;
  const std::array<char*, 1> no_variables = {nullptr};
  // The guest runs from a read-only mount, so /proc/self/exe cannot be used to write the host's
  // copy.
  exec_program(plan::kGuestPath, const_cast<char* const*>(arguments.data()), no_variables.data());
}

class Jail {
 public:
  Jail(const plan::Plan& plan, Overlays& overlays)
      : plan_(plan), overlays_(overlays), rules_(plan.landlock_abi, plan.landlock_files) {}

  Process start(FdRef channel, const JoinCgroups& join_cgroups) {
    std::thread mounter([this] { run_mounter(); });
    bool was_cloned = false;
    Process guest;
    std::exception_ptr failure;
    try {
      guest = spawn_first([&] {
        was_cloned = true;
        join_cgroups();
        become_guest(channel);
      });
    } catch (const Error& error) {
      failure = was_cloned
                    ? std::current_exception()
                    : std::make_exception_ptr(refusal_of(error, false, plan_.caller_is_root));
    }
    namespaces_made_.set();
    mounter.join();
    if (mount_failure_ || failure)
      std::rethrow_exception(mount_failure_ ? mount_failure_ : failure);
    return guest;
  }

 private:
  // With subordinate ids, an ordinary user's outer user namespace is the one that maps them.
  Process spawn_first(const std::function<void()>& body) {
    const uint64_t flags = first_namespaces(plan_.caller_is_root, shares_host_) | CLONE_FILES;
    if (!subordinate_namespace_ || plan_.caller_is_root) return spawn_process(flags, body);
    Process first;
    spawn_process(CLONE_FILES, [&] {
      check(setns(subordinate_namespace_.get(), CLONE_NEWUSER), "use the subordinate ids");
      first = spawn_process((flags & ~uint64_t{CLONE_NEWUSER}) | CLONE_PARENT, body);
    });
    return first;
  }

  // RLIMIT_NPROC is counted per uid. Only the limit in force when their user namespace is created
  // applies to all ids together.
  void take_subordinate_ids() {
    if (plan_.caller_is_root)
      check(setns(subordinate_namespace_.get(), CLONE_NEWUSER), "use the subordinate ids");
    set_resource_limits(plan_);
    enter_user_namespace_with_subordinate_ids(plan_, proc_);
  }

  // Order matters: the filter forbids most of what comes before it.
  [[noreturn]] void become_guest(FdRef channel) {
    open_namespaces();
    namespaces_made_.set();
    check(setsid(), "leave the caller's session");
    enter_remaining_namespaces(plan_, proc_, settings_);
    protocol::FilterChoice filter = plan_.filter;
    const bool is_online = plan_.network.access.mode != policy::NetworkMode::none;
    if (!shares_host_ && (is_online || filter.intercept_connects)) tap_ = make_syn_tap();
    if (!tap_.empty()) filter.intercept_connects = false;
    if (!has_empty_keyring_) leave_keyring();
    set_resource_limits(plan_);
    // The guest needs CAP_SYS_PTRACE to inspect the calls of commands that have changed user.
    subordinate_namespace_ ? limit_root(plan_.capabilities, CapabilitySet{1} << CAP_SYS_PTRACE)
                           : drop_capabilities(plan_.capabilities);
    reset_signals();
    listener_ =
        load_filters(filter, plan_.inside.uid == 0 && !subordinate_namespace_, shares_host_);
    // Set last, as changing ids clears PDEATHSIG. wait_for() notices a supervisor that died
    // earlier.
    check(prctl(PR_SET_PDEATHSIG, shares_host_ ? protocol::kSubreaperEndSignal : SIGKILL, 0, 0, 0),
          "follow the supervisor");
    wait_for(mounts_done_);
    if (!is_mounted_) fail("the sandbox's file tree could not be built");
    check(chdir("/"), "enter the new root");
    rules_.enforce();
    arrange_descriptors(channel, listener_, tap_);
    run_guest(plan_.jail, static_cast<bool>(listener_));
  }

  // Some hosts allow the namespaces themselves, and refuse their first use.
  void open_namespaces() {
    try {
      proc_ = open_proc(shares_host_);
      if (!plan_.caller_is_root) {
        if (!subordinate_namespace_) map_own_ids(proc_, plan_.outside);
        outer_user_ = open_file(proc_, "self/ns/user", O_RDONLY);
      }
      mounts_ = open_file(proc_, "self/ns/mnt", O_RDONLY);
      settings_ = open_file(proc_, "sys", O_PATH);
      subordinate_namespace_ ? take_subordinate_ids() : enter_user_namespace(plan_, proc_);
      getcpu(&first_processor_, nullptr);  // sched_getcpu would answer for the waiting thread
      may_mount_ = true;
    } catch (const Error& error) {
      throw refusal_of(error, true, plan_.caller_is_root);
    }
  }

  void wait_for(const Event& event) const {
    Poller poller;
    poller.watch(supervisor_, POLLIN, [] { fail("the supervisor has gone"); });
    poller.watch(event.fd(), POLLIN, [] {});
    poller.wait();
  }

  void run_mounter() noexcept {
    try {
      spawn_process(CLONE_FILES, [this] { mount(); });
    } catch (const std::exception&) {
      mount_failure_ = std::current_exception();
    }
    mounts_done_.set();
  }

  void mount() {
    wait_for(namespaces_made_);
    if (!may_mount_) return;
    avoid_processor(first_processor_);
    if (outer_user_) check(setns(outer_user_.get(), CLONE_NEWUSER), "join the sandbox's users");
    check(setns(mounts_.get(), CLONE_NEWNS), "join the sandbox's mounts");
    isolate_mounts();
    build_root(plan_, proc_, rules_, overlays_);
    is_mounted_ = true;
    mounts_done_.set();
  }

  const plan::Plan& plan_;
  Overlays& overlays_;
  const bool shares_host_ = !plan_.jail.has_own_namespaces;
  const Fd subordinate_namespace_ =
      plan_.subordinate_ids ? make_subordinate_namespace(*plan_.subordinate_ids, plan_.outside)
                            : Fd();
  Ruleset rules_;
  // The supervisor joins the keyring too, as a keyring's name is looked up in the caller's own user
  // namespace.
  const bool has_empty_keyring_ = plan_.is_detached && join_empty_keyring();
  Fd supervisor_{check(syscall(SYS_pidfd_open, getpid(), 0), "watch the supervisor")};
  Event namespaces_made_;
  Event mounts_done_;
  unsigned first_processor_ = 0;
  std::atomic<bool> may_mount_ = false;
  std::atomic<bool> is_mounted_ = false;
  std::exception_ptr mount_failure_;
  // The first process opens these in the shared descriptor table. They are owned here, so that the
  // supervisor closes them afterwards.
  Fd proc_;
  Fd settings_;
  Fd outer_user_;
  Fd mounts_;
  Fd listener_;
  std::vector<Fd> tap_;
};

}  // namespace

StartedGuest start_in_jail(const plan::Plan& plan, const JoinCgroups& join_cgroups) {
  std::pair<Fd, Fd> channel = make_socket_pair();
  StartedGuest guest{.channel = std::move(channel.first), .passes_descriptors = true};
  guest.process = Jail(plan, guest.overlays).start(channel.second, join_cgroups);
  if (!plan.jail.has_own_namespaces) guest.process.set_kill_signal(protocol::kSubreaperEndSignal);
  debug("the jail's first process is {}; comparing its mounts with the plan", guest.process.pid());
  confirm_jail(plan, guest.process.pid());  // while the guest loads
  return guest;
}

std::optional<std::string> jail_obstacle(const plan::Caller& caller, bool shares_host) {
  bool were_made = false;
  try {
    spawn_process(first_namespaces(caller.is_root, shares_host), [&] {
      were_made = true;
      const Fd proc = open_proc(shares_host);
      if (!caller.is_root) map_own_ids(proc, caller.ids);
      check(unshare(CLONE_NEWUSER), "make a user namespace");
    });
    return std::nullopt;
  } catch (const Error& error) {
    return refusal_of(error, were_made, caller.is_root).what();
  }
}

}  // namespace cordon::confine
