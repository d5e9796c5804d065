// cordon-vm-init: PID 1 of the VM. It does the part of the boot that all sandboxes share, starts
// the guest as PID 1 of a new PID namespace, and waits for the snapshot to be taken. In a clone it
// then gives the guest its mounts and limits.
#include <linux/fs.h>
#include <linux/random.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>

#include "backend/vm/init/ports.h"
#include "backend/vm/init/tree.h"
#include "backend/vm/vm_paths.h"
#include "base/codec.h"
#include "base/framing.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "confine/namespaces.h"
#include "confine/setup.h"
#include "confine/syn_tap.h"
#include "protocol/channel.h"
#include "sys/cgroup.h"
#include "sys/mount.h"
#include "sys/poller.h"
#include "sys/proc.h"
#include "sys/process.h"

namespace cordon::backend::vm {
namespace {

using namespace std::chrono_literals;

constexpr const char* kGroup = "/cgroup/sandbox";
constexpr uint64_t kMaxOpenFiles = 1 << 30;

void mount_at(const char* place, const char* type) {
  make_directory(kCurrentDirectory, place, 0755);
  check(mount(type, place, type, MS_NOSUID | MS_NOEXEC, nullptr), "mount {}", place);
}

void load_modules(const char* list) {
  const Fd directory = try_open(kCurrentDirectory, join("/", list), kOpenDirectory);
  if (!directory) return;
  for (const DirectoryEntry& entry : list_directory(directory)) {
    const Fd module = open_file(directory, entry.name, O_RDONLY);
    check(syscall(SYS_finit_module, module.get(), "", 0), "load the module {}", entry.name);
    remove_file(directory, entry.name);
  }
}

// Only the initramfs of a machine whose workload is root has this directory.
bool is_for_root() { return try_stat(kCurrentDirectory, join("/", kRootModulesName)).has_value(); }

void boot() {
  umask(0);
  // pivot_root fails on the initramfs itself, so move into a bind mount of it.
  const Fd root = clone_mounts(open_file(kCurrentDirectory, "/", O_PATH), 0, "the initramfs");
  attach_mount(root, open_file(kCurrentDirectory, "/", O_PATH), "", "the initramfs");
  check(fchdir(root.get()), "enter the initramfs");
  check(chroot("."), "switch to the initramfs");
  mount_at("/dev", "devtmpfs");
  mount_at("/proc", "proc");
  mount_at("/sys", "sysfs");
  mount_at("/cgroup", "cgroup2");
  for (const char* list : {kModulesName, kRootModulesName}) load_modules(list);
  confine::set_up_network(open_file(kCurrentDirectory, "/proc/sys", O_PATH));
  check(sethostname(plan::kHostName, std::strlen(plan::kHostName)), "set the host name");
  check(setdomainname("", 0), "clear the domain name");
  write_setting(kCurrentDirectory, "/cgroup/cgroup.subtree_control", "+memory +cpu");
  if (is_for_root()) delegate_all_controllers(open_file(kCurrentDirectory, "/cgroup", O_PATH));
  make_directory(kCurrentDirectory, kGroup, 0755);
  write_setting(kCurrentDirectory, "/proc/sys/fs/nr_open", std::to_string(kMaxOpenFiles));
}

// Every clone resumes with the same state in the kernel's random number generator.
void reseed(FdRef random, const std::string& seed) {
  const std::string entropy =
      encoded(static_cast<uint32_t>(seed.size() * 8)) + encoded(seed);  // a rand_pool_info
  check(ioctl(random.get(), RNDADDENTROPY, entropy.data()), "add the host's randomness");
  check(ioctl(random.get(), RNDRESEEDCRNG), "reseed the random numbers");
}

// ext4 discards freed blocks in the background, which the end of the VM would cut short.
void trim_disk(FdRef disk) {
  fstrim_range whole{.len = UINT64_MAX};
  ioctl(disk.get(), FITRIM, &whole);
}

// Returns once the guest is blocked, waiting for its setup.
Process start_guest(FdRef channel) {
  const std::vector<Fd> tap =
      is_for_root() ? confine::make_syn_tap_for_bridges() : confine::make_syn_tap();
  Process guest = spawn_process(CLONE_NEWPID, [&] {
    write_setting(kCurrentDirectory, join(kGroup, "cgroup.procs"), "0");
    // The guest serves all commands, so it gets a high priority, which they do not inherit.
    constexpr sched_param kNone{};
    check(sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &kNone), "set a priority");
    check(setpriority(PRIO_PROCESS, 0, -15), "set a priority");
    mount_at(kGuestsProc, "proc");
    check(dup2(duplicate(channel).get(), protocol::kGuestChannelFd), "place the channel");
    confine::bequeath_syn_tap(tap);
    const std::vector<std::string> argv = {kGuestName, protocol::kGuestSetupArgument};
    exec_program(kGuestName, c_strings(argv).data(), c_strings({}).data());
  });
  const std::string path = fmt::format("/proc/{}/stat", guest.pid());
  while (stat_fields(read_file(kCurrentDirectory, path)).at(0) != "S")
    std::this_thread::sleep_for(2ms);
  return guest;
}

class Init {
 public:
  Init() {
    setpriority(PRIO_PROCESS, 0, -20);  // otherwise a busy VM could miss heartbeats
    answer(protocol::vm::kAlive);
  }

  void serve() {
    for (bool has_ended = false; !has_ended;) {
      Poller poller;
      poller.watch(events_, POLLPRI, [this] { check_memory(); });
      poller.watch(guest_.pidfd(), POLLIN, [&] { has_ended = true; });
      poller.watch(control_, POLLIN, [this] { handle_request(); });
      poller.wait();
    }
    const int status = guest_.wait();
    if (has_met_memory_limit() && (!outlives_memory_limit_ || status != 0))
      answer(protocol::vm::kOutOfMemory);
    if (status != 0) fail("the guest ended with {}", status);
    if (is_for_root_) sync();  // no other machine has a disk
    if (disk_) trim_disk(disk_);
    tree_.flush();
    std::string goodbye;
    append_frame(goodbye, message::Goodbye::kTag);
    while (write(channel_.get(), goodbye.data(), goodbye.size()) < 0 && errno == EAGAIN)
      std::this_thread::sleep_for(1ms);
    for (;;) handle_request();  // until the host has read everything and kills the VM
  }

 private:
  void answer(char sign) { write_all(control_, {&sign, 1}, "to the host"); }

  void handle_request() {
    const auto request = decoded<protocol::vm::InitRequest>(
        read_frame(control_, UINT32_MAX, "a request", "the host has gone"), "a request");
    if (const auto* start = std::get_if<protocol::vm::Start>(&request)) return begin(*start);
    set_clock(std::get<protocol::vm::Tick>(request).time);
    answer(protocol::vm::kAlive);
  }

  void begin(const protocol::vm::Start& start) {
    try {
      reseed(random_, start.seed);
      outlives_memory_limit_ = start.outlives_memory_limit;
      write_setting(kCurrentDirectory, join(kGroup, "memory.max"), std::to_string(start.memory));
      if (start.cpu_quota != 0)
        write_setting(kCurrentDirectory, join(kGroup, "cpu.max"),
                      fmt::format("{} {}", start.cpu_quota, plan::kCpuPeriod));
      const rlimit open_files{std::min(start.open_files, kMaxOpenFiles),
                              std::min(start.max_open_files, kMaxOpenFiles)};
      check(prlimit(guest_.pid(), RLIMIT_NOFILE, &open_files, nullptr), "limit the open files");
      tree_.build(start);
      if (const protocol::vm::Step& last = start.steps.back();
          last.kind == protocol::vm::Step::Kind::disk)
        disk_ = open_file(kCurrentDirectory, last.target, kOpenDirectory);
      answer(protocol::vm::kAlive);
    } catch (const Error& error) {
      protocol::answer_setup(channel_, error.what());
      answer(protocol::vm::kRefused);
    }
  }

  // A tick is stale by the time that it arrives, and `make` misbehaves if the host's files have
  // mtimes in the future. So the clock runs 10 ms ahead, and is set back only after two ticks in a
  // row find it over a second ahead.
  void set_clock(int64_t time) {
    constexpr int64_t kSecond = 1'000'000'000;
    time += kSecond / 100;
    const int64_t lead = wall_clock_now() - time;
    const bool stays_ahead = std::exchange(was_ahead_, lead > kSecond) && lead > kSecond;
    if (lead >= 0 && !stays_ahead) return;
    const timespec now{time / kSecond, time % kSecond};
    check(clock_settime(CLOCK_REALTIME, &now), "set the clock");
  }

  // A container that passes a limit of its own does not end the sandbox.
  bool has_met_memory_limit() {
    const auto count = [](FdRef events, std::string_view key) {
      lseek(events.get(), 0, SEEK_SET);
      return keyed_number(read_all(events), key);
    };
    return count(events_, "oom_kill ") > 0 &&
           (count(own_events_, "oom ") > 0 || count(events_, "oom ") == 0);
  }

  void check_memory() {
    if (!has_met_memory_limit() || outlives_memory_limit_) return;
    answer(protocol::vm::kOutOfMemory);
    guest_.signal(protocol::kGuestEndSignal);
  }

  Fd channel_ = open_port(protocol::vm::kChannelPort);
  Fd control_ = open_port(protocol::vm::kControlPort);
  Fd events_ = open_file(kCurrentDirectory, join(kGroup, "memory.events"), O_RDONLY);
  Fd own_events_ = open_file(kCurrentDirectory, join(kGroup, "memory.events.local"), O_RDONLY);
  bool is_for_root_ = is_for_root();
  Fd random_ = open_file(kCurrentDirectory, "/dev/urandom", O_WRONLY);
  Process guest_ = start_guest(channel_);
  Tree tree_;
  Fd disk_;
  bool was_ahead_ = false;
  bool outlives_memory_limit_ = false;
};

}  // namespace
}  // namespace cordon::backend::vm

// The kernel passes --boot from its command line. That tells this apart from any other PID 1.
int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::backend;
  const bool is_in_vm = getpid() == 1 && argc == 2 && argv[1] == std::string_view("--boot");
  try {
    if (!is_in_vm) fail("cordon-vm-init is started by `cordon run`, not by hand");
    vm::boot();
    vm::Init().serve();
  } catch (const std::exception& error) {
    const std::string text = error.what() + std::string("\n");
    if (write(STDERR_FILENO, text.data(), text.size()) > 0 && is_in_vm) tcdrain(STDERR_FILENO);
  }
  return is_in_vm ? reboot(RB_AUTOBOOT) : 125;
}
