// cordon-guest: process 1 of a sandbox. It runs commands for the supervisor at the other end of its
// channel, and is as confined as they are.
#include <sys/prctl.h>
#include <unistd.h>

#include <string_view>

#include "guest/guest.h"
#include "sys/error.h"

int main(int argc, char** argv) {
  using namespace cordon;
  // It ends by killing every process that it can see, which is only right in a sandbox.
  if (getpid() != 1) {
    constexpr std::string_view kRefusal = "cordon-guest is started by `cordon run`, not by hand\n";
    return write(STDERR_FILENO, kRefusal.data(), kRefusal.size()) < 0 ? 1 : 125;
  }
  try {
    // Commands share its user id, and could otherwise read its memory and take its descriptors.
    check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the guest from its commands");
    const bool listens = argc > 1 && std::string_view(argv[1]) == kGuestListenerArgument;
    Guest(Fd(kGuestChannelFd), listens ? Fd(kGuestListenerFd) : Fd()).serve();
    return 0;
  } catch (const std::exception&) {
    return 125;
  }
}
