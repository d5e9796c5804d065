#include "backend/vm/snapshot.h"

#include <unistd.h>

#include "backend/vm/attendant.h"
#include "backend/vm/enclosure.h"
#include "backend/vm/kernel.h"
#include "backend/vm/places.h"
#include "confine/setup.h"
#include "plan/host/facts.h"
#include "sys/packets.h"
#include "base/text.h"

namespace cordon::vm {
namespace {

using namespace std::chrono_literals;
using Kind = Mount::Kind;

void enrol_nowhere() {}

Mount part(const char* target, const std::string& source, bool is_folder) {
  return {Kind::host, target, source, "", false, is_folder, true};
}

// Only this QEMU can write to the cache, and it never runs a workload.
void boot_and_save(const std::string& draft, const Cache::Entry& kernel, const Design& design,
                   const Plan& plan, std::chrono::seconds patience) {
  const std::string memory_path = join(draft, kMemoryName);
  const Fd memory = open_file(kCurrentFolder, memory_path, O_RDWR | O_CREAT | O_EXCL, 0600);
  check(ftruncate(memory.get(), static_cast<off_t>(design.memory)), "make the machine's memory");
  if (plan.caller_is_root) set_owner(kCurrentFolder, memory_path, plan.outside);
  const Plan enclosure = enclose(plan, design,
                                 {part(kKernelFolder, kernel.path, true),
                                  part(kSnapshotFolder, draft, true),
                                  {Kind::storage, kMemoryPath, memory_path, "", true, false}});
  const Fd devices =
      open_file(kCurrentFolder, join(draft, kDevicesName), O_WRONLY | O_CREAT | O_EXCL, 0400);
  StartedGuest machine;
  Qemu qemu(enclosure, design.to_boot(), {}, enrol_nowhere, Clock::now() + patience, machine);
  qemu.await_answer();
  qemu.save(devices);
  machine.end();
  if (plan.caller_is_root) set_owner(kCurrentFolder, memory_path, owner_of(stat_of(devices)));
  set_mode(memory, 0444, memory_path);
}

Plan enclose_clone(const std::string& snapshot, const Design& design, const Plan& plan) {
  return enclose(plan, design,
                 {part(kSnapshotFolder, snapshot, true),
                  part(kPreloadPath, find_helper("cordon-vm-preload.so"), false)});
}

Qemu wake_clone(const std::string& snapshot, const Design& design, const Plan& enclosure,
                const Enrol& enrol, std::chrono::seconds patience, StartedGuest& guest) {
  const Fd devices = open_file(kCurrentFolder, join(snapshot, kDevicesName), O_RDONLY);
  const Words variables = {fmt::format("LD_PRELOAD={}", kPreloadPath), "MALLOC_ARENA_MAX=1"};
  Qemu qemu(enclosure, design.to_restore(), variables, enrol, Clock::now() + patience, guest);
  qemu.restore(devices);
  qemu.tick();
  qemu.await_answer();
  return qemu;
}

ExpectedMounts expect_inside(const std::vector<Step>& steps) {
  ExpectedMounts expected{{{"/proc", true}, {"/dev"}, {"/dev/pts", true}}};
  for (const Step& step : steps) {
    if (step.kind != Step::Kind::link) expected.list.push_back({step.target, step.writable});
  }
  return expected;
}

GuestSetup setup_inside(const Plan& plan, const std::vector<Step>& steps) {
  const Owner user = machine_user(plan);
  return {.outside = user,
          .inside = plan.inside,
          .has_own_users = plan.inside != user,
          .capabilities = plan.capabilities,
          .is_in_machine = true,
          .most_processes = plan.limits.all_processes,
          .filter = {.allow_nesting = plan.filter.allow_nesting,
                     .forbid_set_id = plan.filter.forbid_set_id,
                     .hold_connects = plan.filter.hold_connects,
                     .trace = plan.filter.trace},
          .mounts = expect_inside(steps)};
}

}  // namespace

void fill_snapshot_entry(const std::string& draft, const Cache::Entry& kernel, const Design& design,
                         const Plan& plan, std::chrono::seconds patience) {
  const std::string initramfs = join(draft, kInitramfsName);
  pack({"initramfs", initramfs, "init", find_helper("cordon-vm-init"), kGuestName,
        find_helper(kGuestName), kModulesName, join(kernel.path, kModulesName)});
  boot_and_save(draft, kernel, design, plan, patience);
  remove_file(kCurrentFolder, initramfs);
  StartedGuest trial;
  wake_clone(draft, design, enclose_clone(draft, design, plan), enrol_nowhere, patience, trial);
}

StartedGuest start_clone(const Cache::Entry& snapshot, const Design& design, const Plan& plan,
                         uint64_t memory, const Enrol& enrol) {
  Plan enclosure = enclose_clone(snapshot.path, design, plan);
  add_view(plan, enclosure);
  StartedGuest guest{.remains = std::make_shared<Fd>(duplicate(snapshot.hold)), .view = kView};
  Qemu qemu = wake_clone(snapshot.path, design, enclosure, enrol, 2min, guest);
  const std::vector<Step> steps = steps_for(plan);
  qemu.send(Start{.seed = random_word(32),
                  .workload = machine_user(plan),
                  .memory = memory,
                  .cpu_quota = plan.limits.setting_for("cpu").value_or(0),
                  .memory_folder_bytes = plan.memory_folder_bytes,
                  .steps = steps});
  if (qemu.await_answer() == kAlive) send_setup(guest.channel, setup_inside(plan, steps));
  qemu.await(guest.channel);
  if (!has_packet(guest.channel)) qemu.give_up("the machine has stopped");
  await_setup(guest.channel);
  guest.attendant = attend_to(std::move(qemu), memory, plan.limits.memory.has_value());
  return guest;
}

}  // namespace cordon::vm
