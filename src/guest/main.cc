// cordon-guest: PID 1 of a sandbox. It runs commands for the supervisor at the other end of its
// channel, and is as confined as they are.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "guest/confinement.h"
#include "guest/container_engine.h"
#include "guest/dial.h"
#include "guest/file_operations.h"
#include "guest/git_helpers/helpers.h"
#include "guest/guest.h"
#include "guest/hook_program.h"
#include "guest/process_tree.h"
#include "guest/relay.h"
#include "guest/sftp.h"
#include "guest/sudo.h"
#include "protocol/container_engine.h"
#include "protocol/ssh_work.h"
#include "sys/capabilities.h"
#include "sys/files.h"
#include "sys/helper.h"
#include "sys/local_socket.h"

namespace cordon::guest {
namespace {

// Commands share the guest's uid, and could otherwise read its memory and take its descriptors.
void make_undumpable() {
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the guest from its commands");
}

Fd open_channel(std::string_view how) {
  if (how == protocol::kGuestInputArgument) {
    struct statx status {};
    const bool lacks_statx =
        syscall(SYS_statx, AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &status) < 0;
    write_all(STDIN_FILENO, lacks_statx ? "-" : "+", "a sign of life");
    return duplicate(STDIN_FILENO);
  }
  if (how != protocol::kGuestConnectArgument) return Fd(protocol::kGuestChannelFd);
  Fd channel = try_connect_in(
      open_file(kCurrentDirectory, std::string(parent_of(protocol::kGuestSocket)), O_PATH),
      std::string(base_name(protocol::kGuestSocket)));
  if (!channel) fail_errno("reach Cordon from inside the container");
  close_other_fds({channel.get()});
  return channel;
}

GuestOptions options_of(const protocol::GuestSetup& setup) {
  GuestOptions options{.max_processes = setup.counted_processes,
                       .announces_resizes = setup.is_emulated};
  if (!setup.shares_host) return options;
  options.writable.emplace();
  for (const protocol::PathRule& rule : setup.rules) {
    if (rule.access == Access::write) options.writable->insert(rule.path);
  }
  return options;
}

void serve(std::string_view how, bool needs_subreaper) {
  confine::SynTap tap = confine::inherit_syn_tap();
  if (needs_subreaper) {
    make_undumpable();
    fork_under_subreaper();
  }
  RelayConnection relay =
      how == protocol::kGuestRelayArgument ? connect_to_relay() : RelayConnection();
  Fd channel = relay.control ? std::move(relay.channel) : open_channel(how);
  GuestOptions options{.pauses_for_renames = how != protocol::kGuestUnpausedListenerArgument};
  const bool has_listener = how == protocol::kGuestListenerArgument || !options.pauses_for_renames;
  Fd listener(has_listener ? protocol::kGuestListenerFd : -1);
  if (how == protocol::kGuestSetupArgument || how == protocol::kGuestInputArgument ||
      how == protocol::kGuestConnectArgument || relay.control) {
    try {
      protocol::GuestSetup setup = protocol::receive_setup(channel);
      if (tap) setup.filter.intercept_connects = false;
      listener = confine_self(setup);
      options = options_of(setup);
    } catch (const Error& error) {
      return protocol::answer_setup(channel, error.what());
    }
    protocol::answer_setup(channel, "");
  }
  if (relay.control) options.variables = image_variables();
  options.tap = std::move(tap);
  options.relay = std::move(relay.control);
  make_undumpable();
  keep_from_children();
  Guest(std::move(channel), std::move(listener), std::move(options)).serve();
}

}  // namespace
}  // namespace cordon::guest

int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::guest;
  if (argc > 0 && base_name(argv[0]) == "sudo") return run_sudo({argv + 1, argv + argc});
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (is_file_operation(first)) return run_file_operation({argv + 1, argv + argc});
  if (first == protocol::kGuestHookArgument) return run_hook(argc > 2 ? argv[2] : "");
  if (is_git_helper(first)) return run_git_helper({argv + 1, argv + argc});
  if (first == protocol::kGuestSftpArgument) return helper_main("cordon-sftp", serve_sftp);
  if (first == protocol::kGuestEngineArgument) return start_container_engine();
  if (first == protocol::kGuestDialArgument && argc == 4)
    return helper_main("cordon-dial", [&] { return dial_and_relay(argv[2], argv[3]); });
  const bool needs_subreaper =
      argv[argc - 1] == std::string_view(protocol::kGuestSubreaperArgument);
  return helper_main("cordon-guest", [&] {
    if (getpid() != 1 && !needs_subreaper)
      fail("cordon-guest is started by `cordon run`, not by hand");
    serve(first, needs_subreaper);
    return 0;
  });
}
