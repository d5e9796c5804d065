#include "backend/vm/machine_config.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "backend/vm/cache.h"
#include "backend/vm/files/wire.h"
#include "backend/vm/scratch_disk.h"
#include "backend/vm/vm_paths.h"
#include "base/codec.h"
#include "plan/host/facts.h"
#include "protocol/init_protocol.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace cordon::backend::vm {
namespace {

#ifdef __x86_64__
// The CPU's model and features, without the fields that differ between cores.
std::string processor_identity() {
  std::string identity;
  for (const unsigned leaf : {1U, 7U, 0x80000002U, 0x80000003U, 0x80000004U}) {
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(leaf, 0, registers.data(), &registers[1], &registers[2], &registers[3]);
    if (leaf == 1) registers[1] = 0;
    identity += encoded(registers);
  }
  return identity;
}
uint64_t cycles() { return __builtin_ia32_rdtsc(); }
#else
std::string processor_identity() { return ""; }
uint64_t cycles() { return 0; }
#endif

// Measures the TSC's frequency. An emulated VM reads the host's TSC, and its kernel often hangs
// when calibrating it.
uint64_t cycles_per_millisecond() {
  const auto sample = [] {
    for (;;) {
      const Clock::time_point before = Clock::now();
      const uint64_t count = cycles();
      if (Clock::now() - before < std::chrono::microseconds(10)) return std::pair(before, count);
    }
  };
  const auto [start, first] = sample();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const auto [end, last] = sample();
  return (last - first) * 1'000'000 / std::chrono::nanoseconds(end - start).count();
}

void add(Argv& argv, const char* option, std::string value) {
  argv.insert(argv.end(), {option, std::move(value)});
}

// The format is fixed: QEMU must never guess it from what a VM has written.
void add_disk(Argv& argv, bool is_stand_in) {
  const std::string backend = is_stand_in
                                  ? "null-co,read-zeroes=on"
                                  : fmt::format("raw,file.driver=file,file.filename={}", kDiskPath);
  add(argv, "-blockdev",
      fmt::format("driver={},node-name=disk,size={},discard=unmap", backend, kDiskBytes));
  add(argv, "-device", "virtio-blk-device,drive=disk,werror=report");
}

// There is no network card, and no way to add one.
Argv hardware(const MachineConfig& config, bool is_template) {
  const bool is_emulated = config.accelerator == kEmulation;
  Argv argv = {config.qemu, "-nodefaults", "-no-user-config", "-no-reboot"};
  add(argv, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  add(argv, "-display", "none");
  // Without the second IOAPIC, QEMU sets up 8 virtio transports at each start, and not 24.
  add(argv, "-machine",
      "microvm,acpi=on,pcie=off,usb=off,rtc=on,ioapic2=off,memory-backend=memory");
  add(argv, "-accel", config.accelerator);
  // ERMS is off because under emulation `rep movsb` is the slowest way to copy, not the fastest.
  // Without SVM and VMX, the VM cannot reach the host's code for nested virtualisation.
  add(argv, "-cpu",
      fmt::format("{},svm=off,vmx=off", is_emulated ? "max,la57=off,erms=off" : "host"));
  add(argv, "-smp", std::to_string(config.processors));
  add(argv, "-m", fmt::format("{}B", config.memory));
  add(argv, "-object",
      fmt::format("memory-backend-file,id=memory,size={},mem-path={},reserve=off,share={}",
                  config.memory, kMemoryPath, is_template ? "on" : "off"));
  add(argv, "-chardev", fmt::format("socket,id=console,fd={}", STDOUT_FILENO));
  add(argv, "-serial", "chardev:console");
  add(argv, "-chardev", fmt::format("socket,id=monitor,fd={}", static_cast<int>(Socket::monitor)));
  add(argv, "-mon", "chardev=monitor,mode=control");
  add(argv, "-device", fmt::format("virtio-serial-device,max_ports={}", kShares.back().port + 1));
  const auto add_port = [&](int port, int socket) {
    add(argv, "-chardev", fmt::format("socket,id=port{},fd={}", port, socket));
    add(argv, "-device", fmt::format("virtserialport,chardev=port{0},nr={0}", port));
  };
  add_port(protocol::vm::kChannelPort, static_cast<int>(Socket::channel));
  add_port(protocol::vm::kControlPort, static_cast<int>(Socket::control));
  int socket = static_cast<int>(Socket::first_share);
  for (const Share& share : kShares) add_port(share.port, socket++);
  return argv;
}

// Transparent huge pages are off: a clone that touched one would get a private copy of all of it.
std::string kernel_line(const MachineConfig& config) {
  std::string line =
      "console=ttyS0 loglevel=3 panic=-1 oops=panic reboot=t transparent_hugepage=never "
      "no_timer_check cryptomgr.notests lsm=landlock,yama audit=0 psi=0";
  // An emulated processor does not speculate.
  if (config.accelerator == kEmulation) line += " mitigations=off tsc=reliable nowatchdog";
  return line + " " + config.kernel_arguments;
}

}  // namespace

Argv MachineConfig::to_boot() const {
  Argv argv = hardware(*this, true);
  if (has_disk) add_disk(argv, true);
  add(argv, "-kernel", join(kKernelDirectory, kKernelName));
  add(argv, "-initrd", join(kSnapshotDirectory, kInitramfsName));
  const std::string rate =
      accelerator == kEmulation ? fmt::format("tsc_early_khz={} ", cycles_per_millisecond()) : "";
  add(argv, "-append", rate + kernel_line(*this) + " -- --boot");
  return argv;
}

Argv MachineConfig::to_restore(bool is_trial) const {
  Argv argv = hardware(*this, false);
  if (has_disk) add_disk(argv, is_trial);
  add(argv, "-incoming", "defer");
  return argv;
}

std::string MachineConfig::snapshot_name(const std::string& kernel_seal) const {
  Argv facts = to_restore(false);
  facts.insert(facts.end(), {has_root ? kRootModulesName : "", kernel_line(*this), kernel_seal,
                             host_key(qemu), stamp_of(plan::find_helper("cordon-vm-init")),
                             stamp_of(plan::find_helper(kGuestName))});
  return kSnapshotPrefix + key_of(facts);
}

std::optional<std::string> find_qemu(const std::string& workspace) {
  const std::string chosen = environment_value(kQemuVariable);
  const std::optional<std::string> path =
      chosen.empty() ? find_engine("qemu-system-x86_64", workspace) : chosen;
  if (!path || !path->starts_with('/') || access(path->c_str(), X_OK) < 0) return std::nullopt;
  return resolve_path(*path).path;
}

std::string host_key(const std::string& qemu) {
  utsname names{};
  uname(&names);
  return key_of({qemu, stamp_of(qemu), names.release, names.version, processor_identity()});
}

}  // namespace cordon::backend::vm
