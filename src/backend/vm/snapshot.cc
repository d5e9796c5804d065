#include "backend/vm/snapshot.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ranges>

#include "backend/vm/jailer.h"
#include "backend/vm/kernel.h"
#include "backend/vm/scratch_disk.h"
#include "backend/vm/vm_monitor.h"
#include "backend/vm/vm_paths.h"
#include "base/text.h"
#include "confine/setup.h"
#include "plan/host/facts.h"
#include "plan/memory_limit.h"
#include "sys/packets.h"

namespace cordon::backend::vm {
namespace {

using namespace std::chrono_literals;
using Kind = plan::Mount::Kind;

void enrol_nowhere() {}

plan::Mount part(const char* target, const std::string& source, bool is_directory) {
  return {Kind::host, target, source, "", false, is_directory, true};
}

// Only this QEMU can write to the cache, and it never runs a workload.
void boot_and_save(const std::string& draft, const Cache::Entry& kernel,
                   const MachineConfig& config, const plan::Plan& plan,
                   std::chrono::seconds timeout) {
  const std::string memory_path = join(draft, kMemoryName);
  const Fd memory = open_file(kCurrentDirectory, memory_path, O_RDWR | O_CREAT | O_EXCL, 0600);
  check(ftruncate(memory.get(), static_cast<off_t>(config.memory)), "make the machine's memory");
  if (plan.caller_is_root) set_owner(kCurrentDirectory, memory_path, plan.outside);
  const plan::Plan jail_plan =
      plan_jail(plan, config,
                {part(kKernelDirectory, kernel.path, true),
                 part(kSnapshotDirectory, draft, true),
                 {Kind::storage, kMemoryPath, memory_path, "", true, false}});
  const Fd devices =
      open_file(kCurrentDirectory, join(draft, kDevicesName), O_WRONLY | O_CREAT | O_EXCL, 0400);
  confine::StartedGuest machine;
  Qemu qemu(jail_plan, config.to_boot(), {}, enrol_nowhere, Clock::now() + timeout, machine);
  qemu.await_answer();
  qemu.save(devices);
  machine.end();
  if (plan.caller_is_root) set_owner(kCurrentDirectory, memory_path, owner_of(stat_of(devices)));
  set_mode(memory, 0444, memory_path);
}

std::vector<plan::Mount> parts_of_clone(const std::string& snapshot) {
  return {part(kSnapshotDirectory, snapshot, true),
          part(kFileServerPath, plan::find_helper("cordon-vm-files"), false),
          part(kPreloadPath, plan::find_helper("cordon-vm-preload.so"), false)};
}

Qemu restore_clone(const std::string& snapshot, const Argv& command, const plan::Plan& jail_plan,
                   const confine::JoinCgroups& join_cgroups, std::chrono::seconds timeout,
                   confine::StartedGuest& guest) {
  const Fd devices = open_file(kCurrentDirectory, join(snapshot, kDevicesName), O_RDONLY);
  const Argv variables = {fmt::format("LD_PRELOAD={}", kPreloadPath), "MALLOC_ARENA_MAX=1"};
  Qemu qemu(jail_plan, command, variables, join_cgroups, Clock::now() + timeout, guest);
  qemu.start_file_server();
  qemu.restore(devices);
  qemu.tick();
  qemu.await_answer();
  return qemu;
}

protocol::ExpectedMounts expect_inside(const std::vector<protocol::vm::Step>& steps) {
  protocol::ExpectedMounts expected{{{"/proc", true}, {"/dev"}, {"/dev/pts", true}}};
  // Of two steps with one target, the later is on top, and the first entry here counts.
  for (const protocol::vm::Step& step : steps | std::views::reverse) {
    if (step.kind != protocol::vm::Step::Kind::link)
      expected.list.push_back({step.target, step.writable});
  }
  return expected;
}

protocol::GuestSetup setup_inside(const plan::Plan& plan,
                                  const std::vector<protocol::vm::Step>& steps) {
  const Owner user = vm_user(plan);
  return {.outside = user,
          .inside = plan.inside,
          .makes_user_namespace = plan.inside != user,
          .capabilities = plan.capabilities,
          .is_in_vm = true,
          .has_vm_root = plan.has_vm_root,
          .max_processes = plan.limits.all_processes,
          .filter = {.allow_nesting = plan.filter.allow_nesting,
                     .forbid_set_id = plan.filter.forbid_set_id,
                     .intercept_connects = plan.filter.intercept_connects,
                     .trace = plan.filter.trace},
          .mounts = expect_inside(steps)};
}

}  // namespace

void fill_snapshot_entry(const std::string& draft, const Cache::Entry& kernel,
                         const MachineConfig& config, const plan::Plan& plan,
                         std::chrono::seconds timeout) {
  const std::string initramfs = join(draft, kInitramfsName);
  Argv files = {"initramfs",  initramfs,
                "init",       plan::find_helper("cordon-vm-init"),
                kGuestName,   plan::find_helper(kGuestName),
                kModulesName, join(kernel.path, kModulesName)};
  if (config.has_root) append(files, {kRootModulesName, join(kernel.path, kRootModulesName)});
  pack(files);
  boot_and_save(draft, kernel, config, plan, timeout);
  remove_file(kCurrentDirectory, initramfs);
  confine::StartedGuest trial;
  restore_clone(draft, config.to_restore(true), plan_jail(plan, config, parts_of_clone(draft)),
                enrol_nowhere, timeout, trial);
}

confine::StartedGuest start_clone(const Cache::Entry& snapshot, const MachineConfig& config,
                                  const plan::Plan& plan, uint64_t memory,
                                  const confine::JoinCgroups& join_cgroups) {
  std::vector<plan::Mount> parts = parts_of_clone(snapshot.path);
  if (plan.disk) {
    make_scratch_disk(plan);
    parts.push_back({Kind::storage, kDiskPath, plan.disk->file, "", true, false, true});
  }
  plan::Plan jail_plan = plan_jail(plan, config, parts);
  add_view(plan, jail_plan);
  confine::StartedGuest guest{.resources = std::make_shared<Fd>(duplicate(snapshot.lock_fd)),
                              .view = kView};
  Qemu qemu =
      restore_clone(snapshot.path, config.to_restore(false), jail_plan, join_cgroups, 2min, guest);
  const std::vector<protocol::vm::Step> steps = steps_for(plan);
  rlimit open_files{};
  check(getrlimit(RLIMIT_NOFILE, &open_files), "read the limit on open files");
  qemu.send(protocol::vm::Start{.seed = random_hex(32),
                                .workload = vm_user(plan),
                                .memory = memory,
                                .outlives_memory_limit = plan::outlives_memory_limit(plan),
                                .cpu_quota = plan.limits.setting_for("cpu").value_or(0),
                                .tmpfs_bytes = plan.tmpfs_bytes,
                                .open_files = open_files.rlim_cur,
                                .max_open_files = open_files.rlim_max,
                                .steps = steps});
  if (qemu.await_answer() == protocol::vm::kAlive)
    protocol::send_setup(guest.channel, setup_inside(plan, steps));
  qemu.await(guest.channel);
  if (!has_packet(guest.channel)) qemu.give_up("the machine has stopped");
  protocol::await_setup(guest.channel);
  guest.monitor = make_vm_monitor(std::move(qemu), plan.has_vm_root ? config.memory : memory,
                                  plan.limits.memory.has_value());
  return guest;
}

}  // namespace cordon::backend::vm
