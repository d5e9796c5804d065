// cordon-screen: keeps the screen of a shared terminal. It parses hostile output, so it can do
// nothing but talk to its supervisor, which trusts it no more than the sandbox.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/framing.h"
#include "base/overloaded.h"
#include "confine/filter.h"
#include "screen/emulator/emulator.h"
#include "sys/capabilities.h"
#include "sys/helper.h"

namespace cordon::screen {
namespace {

constexpr int kSupervisorFd = 3;
constexpr rlimit kMaxMemory{256 << 20, 256 << 20};

void confine_emulator() {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "keep core dumps off the screen");
  setrlimit(RLIMIT_AS, &kMaxMemory);  // fails only if the limit is lower already
  close_other_fds({kSupervisorFd});
  clear_capabilities();
  load_filter(confine::screen_program());
}

int keep_screen() {
  confine_emulator();
  Emulator emulator;
  const auto send = [](const FromEmulator& message) {
    write_all(kSupervisorFd, frame_of(message), "to the supervisor");
  };
  const auto handle = decode_into<ToEmulator>(
      Overloaded{[&](const Output& output) {
                   std::string keys = emulator.feed(output.bytes);
                   if (output.is_answered && !keys.empty()) send(Answer{std::move(keys)});
                 },
                 [&](const NewSize& change) { emulator.resize(change.size); },
                 [&](const Draw& request) { send(emulator.draw(request)); }},
      "a request");
  for (;;) handle(read_frame(kSupervisorFd, kMaxEmulatorFrame, "a request", "the supervisor left"));
}

}  // namespace
}  // namespace cordon::screen

int main() { return cordon::helper_main("cordon-screen", cordon::screen::keep_screen); }
