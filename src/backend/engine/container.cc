#include "backend/engine/container.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "confine/confirmation.h"
#include "confine/mount_points.h"
#include "confine/namespaces.h"
#include "confine/setup.h"
#include "sys/debug_log.h"
#include "sys/interrupts.h"
#include "sys/local_socket.h"
#include "sys/mount.h"
#include "sys/poller.h"
#include "sys/transcript.h"
#include "sys/tree.h"

namespace cordon::backend {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSocketName = "channel";

// The variables that tell an engine where things are. Others may be secrets, or disable its
// protections.
Argv engine_variables() {
  return variables_starting(
      "PATH= HOME= USER= LOGNAME= TMPDIR= XDG_ DBUS_SESSION_BUS_ADDRESS= DOCKER_API_VERSION= "
      "DOCKER_CONFIG= CONTAINERS_ STORAGE_");
}

// Needs root. Idmaps each host path so that the workload appears as its owner.
void mount_idmapped(const plan::Plan& plan, const Layout& layout) {
  check(unshare(CLONE_NEWNS), "make a mount namespace");
  check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts from the host");
  if (getpid() == 1)
    check(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV, nullptr), "mount /proc");
  const Fd proc = open_file(kCurrentDirectory, "/proc", O_PATH);
  std::vector<std::pair<Fd, std::string>> trees;
  for (const auto& [target, bind] : layout.binds) {
    if (bind.shifted == nullptr) continue;
    const uint64_t flags =
        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (bind.writable ? 0 : MOUNT_ATTR_RDONLY);
    Fd tree = clone_mounts(open_without_links(bind.shifted->source, O_PATH), flags, target);
    if (!try_idmap_mount(tree, confine::make_user_namespace(
                                   proc, bind.shifted->shifted_owner.value(), plan.outside)) &&
        bind.writable)
      fail_errno("give root's workload {} through an idmapped mount", target);
    trees.emplace_back(std::move(tree), bind.source);
  }
  for (const auto& [tree, place] : trees)
    attach_mount(tree, open_without_links(place, O_PATH), "", place);
}

class EngineRun {
 public:
  explicit EngineRun(const plan::Plan& plan) : plan_(plan), scratch_(plan.scratch) {}
  EngineRun(const EngineRun&) = delete;
  EngineRun& operator=(const EngineRun&) = delete;

  ~EngineRun() {
    try {
      listener_.close();
      const bool has_ended = launcher_ && wait_readable(launcher_.pidfd(), is_up_ ? 30s : 1s);
      const bool is_clean = !launcher_ || (has_ended && launcher_.wait() == 0);
      launcher_.end();
      debug_output_of("the engine", end_of_transcript(output_));
      if (leftover_ && is_clean) leftover_->set_gone();
      leftover_.reset();
      remove_tree(kCurrentDirectory, scratch_);
    } catch (const std::exception& error) {
      debug("cannot clean up after the engine: {}", error.what());
    }
  }

  void start(const confine::JoinCgroups& join_cgroups,
             const std::function<EngineCommands(const Container&)>& describe,
             confine::StartedGuest& guest) {
    const bool is_opaque = plan_.engine.has_opaque_guest;
    make_scratch(plan_);
    Fd input;
    if (is_opaque) {
      std::tie(guest.channel, input) = make_socket_pair();
    } else {
      listen();
    }
    const Container container{plan_,
                              "cordon-" + random_hex(8),
                              lay_out(plan_, is_opaque ? "" : join(scratch_, kSocketName)),
                              {plan::kGuestPath, is_opaque ? protocol::kGuestInputArgument
                                                           : protocol::kGuestConnectArgument}};
    commands_ = describe(container);
    leftover_.emplace(plan_.state_directory, Removal{container.name, commands_.remove, variables_});
    launch(join_cgroups, container.layout, std::move(input));
    try {
      is_opaque ? accept_emulated_guest(guest) : accept_guest(container.layout, guest);
      protocol::instruct_guest(guest.channel, setup(container.layout, guest.confirmed.value()));
    } catch (const StartInterrupted&) {
      throw;
    } catch (const Error& error) {
      throw BackendRefused(error.what());
    }
    is_up_ = true;
  }

 private:
  // The socket is world-writable, but only the engine can get through its directory.
  void listen() {
    const Fd directory = open_file(kCurrentDirectory, scratch_, O_PATH);
    listener_ = listen_in(directory, kSocketName);
    check(fchmodat(directory.get(), kSocketName, 0666, 0), "open the guest's socket");
  }

  // If Cordon is killed, the guest exits, and the launcher survives to remove the container. gVisor
  // leaves nothing but processes, and those die with their PID namespace.
  void launch(const confine::JoinCgroups& join_cgroups, const Layout& layout, Fd input) {
    const auto prepare = [&] {
      join_cgroups();
      if (plan_.engine.idmaps_sources) mount_idmapped(plan_, layout);
      if (commands_.prepare) commands_.prepare();
      if (input) check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
    };
    launcher_ =
        start_program({.argv = commands_.run,
                       .environment = variables_,
                       .input = input,
                       .output = output_,
                       .errors = output_,
                       .namespaces = plan_.engine.has_opaque_guest ? uint64_t{CLONE_NEWPID} : 0,
                       .prepare = prepare});
  }

  void wait_for(FdRef source) {
    bool is_readable = false;
    Poller poller;
    poller.watch(source, POLLIN, [&] { is_readable = true; });
    poller.watch(launcher_.pidfd(), POLLIN, [] {});
    const std::string_view engine = base_name(commands_.run.front());
    if (!wait_or_interrupt(poller, Clock::now() + 2min))
      fail("{} did not start the sandbox within two minutes", engine);
    if (char byte = 0; is_readable && (listener_ || recv(source.get(), &byte, 1, MSG_PEEK) > 0))
      return;
    wait_readable(launcher_.pidfd(), 5s);
    fail("{} says: {}", engine, error_line(end_of_transcript(output_)));
  }

  // Until it receives its setup, the guest runs nothing and can be inspected through /proc.
  void accept_guest(const Layout& layout, confine::StartedGuest& guest) {
    wait_for(listener_);
    guest.channel =
        Fd(check(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept the guest"));
    listener_.close();
    const auto [pid, uid] = peer_of(guest.channel);
    if (pid == 0)
      fail("the engine runs its containers where Cordon cannot see them; run Cordon beside it");
    if (uid != plan_.outside.uid && (uid != 0 || !plan_.caller_is_root))
      fail(
          "the engine maps the workload to the user {}, as rootless Docker does, who cannot use "
          "your files",
          uid);
    guest.passes_descriptors = true;
    guest.process = {pid, Fd(check(syscall(SYS_pidfd_open, pid, 0), "watch the guest"))};
    guest.root = open_file(kCurrentDirectory, fmt::format("/proc/{}/root", pid), O_PATH);
    confine::confirm_namespaces(pid);
    confirm_binds(layout, guest.root);
    if (plan_.engine.checks_devices) confine::confirm_no_devices(guest.root);
    guest.confirmed = confine::confirm_limits(plan_.limits, pid);
  }

  // Under gVisor the guest is not a host process, so the launcher represents it.
  void accept_emulated_guest(confine::StartedGuest& guest) {
    wait_for(guest.channel);
    std::array<char, 1> greeting{};
    read_up_to(guest.channel, greeting);
    if (greeting.front() != '+')
      guest.warning =
          "warning: this gVisor is so old that `ls` and job control fail in it; Debian 13's works";
    guest.process = {0, duplicate(launcher_.pidfd())};
    guest.confirmed = confine::confirm_limits(plan_.limits, launcher_.pid());
  }

  [[nodiscard]] protocol::GuestSetup setup(const Layout& layout,
                                           const plan::ConfirmedLimits& confirmed) const {
    protocol::GuestSetup setup = confine::setup_for(plan_);
    if (setup.is_emulated || !confirmed.contains("pids")) {
      setup.max_processes = plan_.limits.all_processes;
      setup.makes_user_namespace |= !setup.is_emulated;
    }
    setup.rules.push_back({"/", Access::list});
    for (const plan::Mount& mount : plan_.mounts) {
      if (const std::optional<Access> access = confine::access_for(mount))
        setup.rules.push_back({mount.target, *access});
    }
    protocol::ExpectedMounts& expected = setup.mounts;
    expected.list.push_back({"/", layout.root.writable});
    for (const auto& [target, bind] : layout.binds)
      expected.list.push_back({target, bind.writable});
    const std::vector<MountedFilesystem> hosts = read_mount_table();
    for (const auto& [target, bind] : layout.binds) {
      if (!bind.source.empty())
        confine::expect_inherited(expected, target, bind.real_path(), bind.writable, hosts);
    }
    std::ranges::copy(commands_.own_mounts, std::back_inserter(expected.list));
    return setup;
  }

  const plan::Plan& plan_;
  std::string scratch_;
  EngineCommands commands_;
  Argv variables_ = engine_variables();
  std::optional<Leftover> leftover_;
  Fd listener_;
  Fd output_ = make_transcript();
  Process launcher_;
  bool is_up_ = false;
};

}  // namespace

// A runtime needs a minimum to start. A smaller limit is raised, and then does not count as
// confirmed.
std::optional<uint64_t> Container::limit(std::string_view controller) const {
  const std::optional<uint64_t> value = plan.limits.setting_for(controller);
  const uint64_t least = controller == "pids" ? 16 : controller == "memory" ? 16 << 20 : 0;
  return value ? std::optional(std::max(*value, least)) : std::nullopt;
}

plan::BackendSpec daemon_spec(const char* name) {
  return {.name = name,
          .guarantees = plan::kContainerGuarantees,
          .traits = {.strategies = {plan::Strategy::copy, plan::Strategy::bind},
                     .view = plan::FileView::engine,
                     .has_daemon = true}};
}

confine::StartedGuest start_container(
    const plan::Plan& plan, const confine::JoinCgroups& join_cgroups,
    const std::function<EngineCommands(const Container&)>& describe) {
  auto run = std::make_shared<EngineRun>(plan);
  confine::StartedGuest guest{run};
  run->start(join_cgroups, describe, guest);
  return guest;
}

std::optional<std::string> find_engine(const std::string& name, const std::string& workspace) {
  const std::string all = environment_value("PATH") + ":/usr/sbin:/usr/bin:/sbin:/bin";
  for (const std::string_view directory : split(all, ':')) {
    std::optional<std::string> path = find_program(name, std::string(directory));
    if (path &&
        (workspace == "/" || !is_within(resolve_path(std::string(directory)).path, workspace)))
      return path;
  }
  return std::nullopt;
}

std::string need_engine(const std::string& name, const plan::Plan& plan) {
  std::optional<std::string> path = find_engine(name, plan.workspace);
  if (!path) throw BackendRefused(fmt::format("{} is not installed", name));
  return *path;
}

std::optional<std::string> program_obstacle(const std::string& program, const char* package,
                                            const plan::Place& place, bool needs_root) {
  if (needs_root && !place.caller.is_root) return "it needs root";
  if (find_engine(program, place.workspace.path)) return std::nullopt;
  return fmt::format("{} is missing; install the package {}", program, package);
}

std::optional<std::string> daemon_obstacle(const std::string& socket) {
  const Fd directory = try_open(kCurrentDirectory, std::string(parent_of(socket)), O_PATH);
  if (directory && try_connect_in(directory, std::string(base_name(socket)))) return std::nullopt;
  if (errno == EACCES)
    return fmt::format("you may not use {}; join the group that owns it", socket);
  return fmt::format("no daemon answers at {}; start it", socket);
}

}  // namespace cordon::backend
