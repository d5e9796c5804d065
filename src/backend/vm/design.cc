#include "backend/vm/design.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "backend/vm/cache.h"
#include "protocol/vm_init.h"
#include "backend/vm/places.h"
#include "plan/host/facts.h"
#include "base/codec.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace cordon::vm {
namespace {

#ifdef __x86_64__
// The CPU's model and features, without the fields that differ between cores.
std::string processor_identity() {
  std::string identity;
  for (const unsigned leaf : {1U, 7U, 0x80000002U, 0x80000003U, 0x80000004U}) {
    std::array<unsigned, 4> words{};
    __get_cpuid_count(leaf, 0, words.data(), &words[1], &words[2], &words[3]);
    if (leaf == 1) words[1] = 0;
    identity += encoded(words);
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
  const auto look = [] {
    for (;;) {
      const Clock::time_point before = Clock::now();
      const uint64_t count = cycles();
      if (Clock::now() - before < std::chrono::microseconds(10)) return std::pair(before, count);
    }
  };
  const auto [start, first] = look();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const auto [end, last] = look();
  return (last - first) * 1'000'000 / std::chrono::nanoseconds(end - start).count();
}

void add(Words& words, const char* option, std::string value) {
  words.insert(words.end(), {option, std::move(value)});
}

// There is no network card, no disk, and no way to add either.
Words hardware(const Design& design, bool is_template) {
  const bool is_emulated = design.accelerator == kEmulation;
  Words words = {design.qemu, "-nodefaults", "-no-user-config", "-no-reboot"};
  add(words, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  add(words, "-display", "none");
  add(words, "-machine", "microvm,acpi=on,pcie=off,usb=off,rtc=on,memory-backend=memory");
  add(words, "-accel", design.accelerator);
  // ERMS is off because under emulation `rep movsb` is the slowest way to copy, not the fastest.
  add(words, "-cpu", is_emulated ? "max,la57=off,erms=off" : "host");
  add(words, "-smp", std::to_string(design.processors));
  add(words, "-m", fmt::format("{}B", design.memory));
  add(words, "-object",
      fmt::format("memory-backend-file,id=memory,size={},mem-path={},reserve=off,share={}",
                  design.memory, kMemoryPath, is_template ? "on" : "off"));
  add(words, "-chardev", fmt::format("socket,id=console,fd={}", STDOUT_FILENO));
  add(words, "-serial", "chardev:console");
  add(words, "-chardev", fmt::format("socket,id=monitor,fd={}", static_cast<int>(Socket::monitor)));
  add(words, "-mon", "chardev=monitor,mode=control");
  add(words, "-device", "virtio-serial-device,max_ports=3");
  for (const auto& [socket, port] :
       {std::pair(Socket::channel, kChannelPort), {Socket::control, kControlPort}}) {
    add(words, "-chardev", fmt::format("socket,id=port{},fd={}", port, static_cast<int>(socket)));
    add(words, "-device", fmt::format("virtserialport,chardev=port{0},nr={0}", port));
  }
  for (const char* tag : {kCachedTag, kLiveTag}) {
    add(words, "-fsdev",
        fmt::format("local,id={},path={},security_model=none,multidevs=remap", tag, kView));
    add(words, "-device", fmt::format("virtio-9p-device,fsdev={0},mount_tag={0}", tag));
  }
  return words;
}

// Transparent huge pages are off: a clone that touched one would get a private copy of all of it.
std::string kernel_line(const Design& design) {
  std::string line =
      "console=ttyS0 loglevel=3 panic=-1 oops=panic reboot=t transparent_hugepage=never "
      "no_timer_check cryptomgr.notests lsm=landlock,yama audit=0 psi=0";
  // An emulated processor does not speculate.
  if (design.accelerator == kEmulation) line += " mitigations=off tsc=reliable nowatchdog";
  return line + " " + design.kernel_arguments;
}

}  // namespace

Words Design::to_boot() const {
  Words words = hardware(*this, true);
  add(words, "-kernel", join(kKernelFolder, kKernelName));
  add(words, "-initrd", join(kSnapshotFolder, kInitramfsName));
  const std::string rate =
      accelerator == kEmulation ? fmt::format("tsc_early_khz={} ", cycles_per_millisecond()) : "";
  add(words, "-append", rate + kernel_line(*this) + " -- --boot");
  return words;
}

Words Design::to_restore() const {
  Words words = hardware(*this, false);
  add(words, "-incoming", "defer");
  return words;
}

std::string Design::snapshot_name(const std::string& kernel_seal) const {
  Words facts = to_restore();
  facts.insert(facts.end(),
               {kernel_line(*this), kernel_seal, host_key(qemu),
                stamp_of(find_helper("cordon-vm-init")), stamp_of(find_helper(kGuestName))});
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

}  // namespace cordon::vm
