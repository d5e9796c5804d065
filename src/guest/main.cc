// cordon-guest: PID 1 of a sandbox. It runs commands for the supervisor at the other end of its
// channel, and is as confined as they are.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "guest/confinement.h"
#include "guest/family.h"
#include "guest/file_work.h"
#include "guest/guest.h"
#include "guest/relay.h"
#include "sys/capabilities.h"
#include "base/error.h"
#include "sys/files.h"
#include "sys/local_socket.h"

namespace cordon {
namespace {

// Commands share the guest's uid, and could otherwise read its memory and take its descriptors.
void close_to_debuggers() {
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the guest from its commands");
}

Fd open_channel(std::string_view how) {
  if (how == kGuestInputArgument) {
    struct statx status {};
    const bool is_old = syscall(SYS_statx, AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &status) < 0;
    write_all(STDIN_FILENO, is_old ? "-" : "+", "a sign of life");
    return duplicate(STDIN_FILENO);
  }
  if (how != kGuestConnectArgument) return Fd(kGuestChannelFd);
  Fd channel =
      try_connect_in(open_file(kCurrentFolder, std::string(parent_of(kGuestSocket)), O_PATH),
                     std::string(name_of(kGuestSocket)));
  if (!channel) fail_errno("reach Cordon from inside the container");
  close_other_fds({channel.get()});
  return channel;
}

GuestDuties duties_of(const GuestSetup& setup) {
  GuestDuties duties{.most_processes = setup.counted_processes,
                     .announces_resizes = setup.is_emulated,
                     .checks_open_files = setup.is_in_machine};
  if (!setup.shares_host) return duties;
  duties.writable.emplace();
  for (const PathRule& rule : setup.rules) {
    if (rule.access == Access::write) duties.writable->insert(rule.path);
  }
  return duties;
}

void serve(std::string_view how, bool needs_keeper) {
  if (needs_keeper) {
    close_to_debuggers();
    leave_keeper();
  }
  RelayCall relay = how == kGuestRelayArgument ? call_relay() : RelayCall();
  Fd channel = relay.call ? std::move(relay.channel) : open_channel(how);
  Fd listener(how == kGuestListenerArgument ? kGuestListenerFd : -1);
  GuestDuties duties;
  if (how == kGuestSetupArgument || how == kGuestInputArgument || how == kGuestConnectArgument ||
      relay.call) {
    try {
      const GuestSetup setup = receive_setup(channel);
      listener = confine_self(setup);
      duties = duties_of(setup);
    } catch (const Error& error) {
      return answer_setup(channel, error.what());
    }
    answer_setup(channel, "");
  }
  if (relay.call) duties.variables = image_variables();
  duties.relay = std::move(relay.call);
  close_to_debuggers();
  keep_from_children();
  Guest(std::move(channel), std::move(listener), std::move(duties)).serve();
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  using namespace cordon;
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (is_file_work(first)) return do_file_work({argv + 1, argv + argc});
  const bool needs_keeper = argv[argc - 1] == std::string_view(kGuestKeeperArgument);
  try {
    if (getpid() != 1 && !needs_keeper)
      fail("cordon-guest is started by `cordon run`, not by hand");
    serve(first, needs_keeper);
    return 0;
  } catch (const std::exception& error) {
    const std::string words = error.what() + std::string("\n");
    return write(STDERR_FILENO, words.data(), words.size()) < 0 ? 1 : 125;
  }
}
