#include "backend/vm/vm_backend.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "backend/vm/kernel.h"
#include "backend/vm/qemu.h"
#include "backend/vm/snapshot.h"
#include "confine/jail.h"
#include "policy/units.h"
#include "remote/tool.h"
#include "sys/interrupts.h"

namespace cordon::backend::vm {
namespace {

using namespace std::chrono_literals;

constexpr const char* kAcceleratorVariable = "CORDON_VM_ACCEL";
constexpr const char* kVerdictPrefix = "kvm-";
constexpr size_t kMaxSnapshots = 8;
constexpr std::chrono::hours kMaxIdle(30 * 24);
// A boot with KVM takes a fraction of a second, unless the host is very busy.
constexpr std::chrono::seconds kKvmBootTimeout = 10s;
// After this long, KVM that has failed its check is tried again.
constexpr std::chrono::hours kMaxFaultAge(7 * 24);

// Memory sizes are rounded to this step, as each size needs its own snapshot.
constexpr uint64_t kSizeStep = 256 << 20;
constexpr uint64_t kKernelMemory = 128 << 20;  // plus 1/32 of the rest, for page tables
constexpr uint64_t kDefaultMemory = uint64_t{4} << 30;
constexpr uint32_t kDefaultProcessors = 8;

// Capped at the host's memory: the limit may come from an untrusted file, and a snapshot grows with
// the VM. Root can use all of a VM's memory, so there the kernel's needs count towards the limit.
uint64_t size_for(const plan::Plan& plan) {
  const std::optional<plan::Limit>& limit = plan.limits.memory;
  const uint64_t hosts = get_phys_pages() * sysconf(_SC_PAGESIZE);
  if (plan.has_vm_root && limit && limit->value <= hosts) return limit->value;
  const uint64_t wanted = limit
                              ? std::min(limit->value, hosts) * 33 / 32 + kKernelMemory + kSizeStep
                              : std::min(hosts / 2, kDefaultMemory);
  return std::max(std::min(wanted, hosts) / kSizeStep * kSizeStep, kSizeStep);
}

uint64_t workload_memory(const plan::Plan& plan) {
  const uint64_t size = plan.machine.value().memory;
  const uint64_t room = (size - kKernelMemory) * 32 / 33;
  return plan.limits.memory ? std::min(plan.limits.memory->value, room) : room;
}

void note_weak_points(plan::Plan& plan) {
  const auto is_shared = [](const plan::Mount& mount) {
    return mount.kind == plan::Mount::Kind::host && mount.writable;
  };
  if (plan.machine.value().accelerator == kEmulation)
    plan.caveats.emplace_back(
        "QEMU's makers do not support emulation as a boundary; the sandbox around QEMU is one");
  if (plan.limits.memory || plan.limits.cpus)
    plan.caveats.emplace_back(
        "the VM's size and its kernel enforce --memory and --cpus; QEMU itself has no such "
        "limit");
  if (!plan.shared_home.empty() || std::ranges::any_of(plan.mounts, is_shared))
    plan.caveats.emplace_back(
        "a file's lock holds inside the machine only, not against the host or other sandboxes");
}

// An emulated VM defaults to one CPU, as emulating several slows each of them.
uint32_t processors_for(const std::optional<plan::Limit>& limit, bool is_emulated) {
  const auto present = static_cast<uint32_t>(get_nprocs());
  if (limit) return std::min<uint64_t>((limit->value + 999) / 1000, present);
  return is_emulated ? 1 : std::min(present, kDefaultProcessors);
}

// Chooses a plan's machine config, and finds or builds its kernel and snapshot in the cache.
class VmBuilder {
 public:
  explicit VmBuilder(const plan::Plan& plan)
      : plan_(plan), cache_(plan.cache_directory), qemu_(find_qemu(plan.workspace).value_or("")) {
    if (kernel_.starts_with("~/")) kernel_ = environment_value("HOME") + kernel_.substr(1);
    if (!kernel_.empty() && !kernel_.starts_with('/'))
      fail("kernel={}: give a path that starts with / or ~/", kernel_);
    choose_accelerator();
  }

  [[nodiscard]] MachineConfig config() const {
    return {qemu_,
            accelerator_,
            size_for(plan_),
            processors_for(plan_.limits.cpus, accelerator_ == kEmulation),
            remote::option_of(plan_, "kernel-arguments"),
            plan_.disk.has_value(),
            plan_.has_vm_root};
  }

  [[nodiscard]] plan::VmPlan machine() const {
    const MachineConfig chosen = config();
    return {accelerator_, reason_, chosen.memory, chosen.processors,
            !is_kvm_untested_ && find_snapshot()};
  }

  [[nodiscard]] bool is_fallback() const { return accelerator_ == kEmulation && !is_asked_for_; }

  [[nodiscard]] std::optional<Cache::Entry> find_snapshot() const {
    const std::optional<Cache::Entry> kernel = cache_.find(kernel_entry_name(kernel_));
    if (!kernel) return std::nullopt;
    std::optional<Cache::Entry> snapshot = cache_.find(config().snapshot_name(kernel->seal));
    if (!snapshot) return std::nullopt;
    for (const int entry : {kernel->lock_fd.get(), snapshot->lock_fd.get()})
      futimens(entry, nullptr);
    return snapshot;
  }

  void prepare(const Announce& announce) {
    const Fd lock = cache_.lock([&] { announce("waiting for another run to prepare a machine"); });
    choose_accelerator();
    const Cache::Entry kernel = make_kernel(announce);
    if (is_kvm_untested_) {
      announce("checking that KVM works");
      cache_.store(verdict_name(), try_kvm(kernel, announce));
      choose_accelerator();
    }
    if (find_snapshot()) return;
    announce(fmt::format("booting a machine of {} once, for a snapshot that later runs start from",
                         policy::format_size(config().memory)));
    make_snapshot(kernel, 2min);
    cache_.prune(kSnapshotPrefix, kMaxSnapshots, kMaxIdle);
  }

 private:
  [[nodiscard]] std::string verdict_name() const { return kVerdictPrefix + host_key(qemu_); }

  void choose_accelerator() {
    const std::string forced = environment_value(kAcceleratorVariable);
    const std::string source = forced.empty() ? "the option accel" : kAcceleratorVariable;
    const std::string asked = forced.empty() ? remote::option_of(plan_, "accel") : forced;
    is_asked_for_ = asked == kKvm || asked == kEmulation;
    for (const std::string& word : {asked, remote::option_of(plan_, "accel")}) {
      if (!word.empty() && word != "auto" && word != kKvm && word != kEmulation)
        fail("{} is '{}'; it can be auto, kvm or tcg", word == asked ? source : "the option accel",
             word);
    }
    const auto choose = [this](const std::string& accelerator, std::string reason) {
      accelerator_ = accelerator;
      reason_ = std::move(reason);
    };
    is_kvm_untested_ = false;
    if (is_asked_for_) return choose(asked, source + " asks for it");
    if (access(kKvmDevice, R_OK | W_OK) < 0)
      return choose(kEmulation, fmt::format("{}: {}", kKvmDevice, describe_errno(errno)));
    std::optional<std::string> fault = cache_.load(verdict_name());
    if (fault && !fault->empty() && cache_.is_older(verdict_name(), kMaxFaultAge)) fault.reset();
    is_kvm_untested_ = !fault;
    if (!fault) return choose(kKvm, "if it passes a check at the first use, and else tcg");
    if (fault->empty()) return choose(kKvm, "it has passed its check");
    choose(kEmulation, "KVM has failed its check: " + *fault);
  }

  [[nodiscard]] Cache::Entry make_kernel(const Announce& announce) const {
    const std::string name = kernel_entry_name(kernel_);
    if (std::optional<Cache::Entry> found = cache_.find(name)) return std::move(*found);
    announce("preparing a kernel for virtual machines, once");
    return cache_.make(name, [&](const std::string& draft) {
      fill_kernel_entry(kernel_, draft, plan_, announce);
    });
  }

  void make_snapshot(const Cache::Entry& kernel, std::chrono::seconds timeout) const {
    const MachineConfig chosen = config();
    try {
      cache_.make(chosen.snapshot_name(kernel.seal), [&](const std::string& draft) {
        fill_snapshot_entry(draft, kernel, chosen, plan_, timeout);
      });
    } catch (const VmUnresponsive&) {
      if (chosen.accelerator == kEmulation || !is_kvm_untested_) discard_if_without_modules(kernel);
      throw;
    }
  }

  // Returns why KVM failed, or an empty string. Throws if emulation fails too, as KVM is then not
  // the cause. A busy host may have been the cause as well, so KVM gets a second try, with several
  // times as long as emulation has just needed.
  std::string try_kvm(const Cache::Entry& kernel, const Announce& announce) {
    if (find_kvm_fault(kernel, kKvmBootTimeout).empty()) return "";
    accelerator_ = kEmulation;
    const Clock::time_point start = Clock::now();
    make_snapshot(kernel, 2min);
    const auto emulated = std::chrono::ceil<std::chrono::seconds>(Clock::now() - start);
    announce("a machine did not start with KVM; trying once more");
    return find_kvm_fault(kernel,
                          std::clamp<std::chrono::seconds>(3 * emulated, kKvmBootTimeout, 2min));
  }

  std::string find_kvm_fault(const Cache::Entry& kernel, std::chrono::seconds timeout) {
    accelerator_ = kKvm;
    try {
      if (!find_snapshot()) make_snapshot(kernel, timeout);
      return "";
    } catch (const VmUnresponsive& error) {
      return error.what();
    }
  }

  const plan::Plan& plan_;
  Cache cache_;
  std::string qemu_;
  std::string kernel_ = remote::option_of(plan_, "kernel");
  std::string accelerator_;
  std::string reason_;
  bool is_asked_for_ = false;
  bool is_kvm_untested_ = false;
};

class VmBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "vm",
            .guarantees = {.files = true,
                           .processes = true,
                           .privileges = true,
                           .network = true,
                           .secrets = true,
                           .system_calls = true,
                           .own_kernel = true},
            .traits = {.strategies = {plan::Strategy::overlay, plan::Strategy::copy,
                                      plan::Strategy::bind},
                       .is_vm = true},
            .options = "accel kernel kernel-arguments"};
  }

  // Always tests the jail, so that a first use does not download a kernel in vain.
  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
#ifdef __x86_64__
    if (auto obstacle = confine::jail_obstacle(place.caller, false)) return obstacle;
    if (find_qemu(place.workspace.path)) return std::nullopt;
    if (const std::string named = environment_value(kQemuVariable); !named.empty())
      return fmt::format(
          "{} is '{}', which is not the full path of a program; "
          "correct it, or unset it and install the package qemu-system-x86",
          kQemuVariable, named);
    return "qemu-system-x86_64 is missing; install the package qemu-system-x86";
#else
    return "it needs an x86-64 processor";
#endif
  }

  void complete(plan::Plan& plan) const override {
    const VmBuilder builder(plan);
    const plan::VmPlan& machine = plan.machine.emplace(builder.machine());
    if (builder.is_fallback())
      plan.notices.push_back(
          fmt::format("the machine is emulated, and so slow ({})", machine.reason));
    const uint64_t given = plan.has_vm_root ? machine.memory : workload_memory(plan);
    if (plan.limits.memory && given < plan.limits.memory->value)
      plan.notices.push_back(fmt::format("the machine has just {}, as this host has no more",
                                         policy::format_size(machine.memory)));
    note_weak_points(plan);
  }

  void prepare(const plan::Plan& plan, const Announce& announce) const override {
    try {
      VmBuilder(plan).prepare(announce);
    } catch (const StartInterrupted&) {
      throw;
    } catch (const Error& error) {
      throw BackendRefused(error.what());
    }
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    const VmBuilder builder(plan);
    const std::optional<Cache::Entry> snapshot = builder.find_snapshot();
    if (!snapshot) throw SnapshotLost("the machine's snapshot has just been removed");
    try {
      return start_clone(*snapshot, builder.config(), plan, workload_memory(plan), join_cgroups);
    } catch (const VmUnresponsive& error) {
      Cache::discard(*snapshot);
      throw SnapshotLost(fmt::format("the machine's snapshot does not work: {}", error.what()));
    } catch (const Error&) {
      if (Cache::is_in_place(*snapshot)) throw;
      throw SnapshotLost("the machine's snapshot has just been replaced");
    }
  }

  // Also forgets the results of KVM checks, as the host may have been fixed since one failed.
  void prune_cache(const plan::Place& place) const override {
    const Cache cache(place.cache_directory);
    if (!cache.exists()) return;
    const Fd lock = cache.lock([] {});
    cache.prune(kVerdictPrefix, 0, kMaxIdle);
    cache.prune("", SIZE_MAX, kMaxIdle);
  }
};

}  // namespace
}  // namespace cordon::backend::vm

const cordon::backend::Backend& cordon::backend::vm_backend() {
  static const vm::VmBackend kBackend;
  return kBackend;
}
