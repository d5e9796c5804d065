// The system call filters, compiled when Cordon is built.
#pragma once

#include "plan/plan.h"
#include "sys/seccomp.h"

namespace cordon {

inline constexpr unsigned kFilterVariants = 20;

constexpr FilterChoice filter_variant(unsigned number) {
  if (number >= 16)
    return {.allow_nesting = (number & 1) != 0, .forbid_set_id = (number & 2) != 0, .trace = true};
  return {(number & 1) != 0, (number & 2) != 0, (number & 4) != 0, (number & 8) != 0};
}

FilterProgram filter_program(FilterChoice choice);

// What a command gets on top, with a listener of its own: the calls that the guest is to see.
struct CommandFilter {
  bool paths = false;       // for --trace
  bool attributes = false;  // changes of a file's mode and the like, which Landlock does not see
  bool forks = false;
  bool open_files = false;  // changes through a descriptor, which 9p may get wrong
  [[nodiscard]] constexpr unsigned number() const {
    return (paths ? 1 : 0) | (attributes ? 2 : 0) | (forks ? 4 : 0) | (open_files ? 8 : 0);
  }
};
inline constexpr unsigned kCommandVariants = 16;
FilterProgram command_program(CommandFilter choice);

// On top, for a sandbox that has the host's network and IPC: it can make no socket that reaches
// them.
FilterProgram shared_host_program();

// On top, for a command that has writable mounts of the host: a reader can change nothing.
FilterProgram reader_program();

// User 0 is expected to give files away, and tar and cp fail if it cannot. With one id there is
// nobody to give them to, so this second filter has such a call succeed and do nothing.
FilterProgram ownerless_program();

// An outer sandbox has a seccomp listener, and the kernel allows no second one.
class ListenerRefused : public Error {
 public:
  using Error::Error;
};

// Loads all that a guest is under. Returns the listener, if `choice` has one.
Fd load_filters(FilterChoice choice, bool is_lone_root, bool shares_host);

// In a machine, where this holds the connects too.
FilterProgram machine_program();

// What the gateway loads into itself.
FilterProgram gateway_program();

}  // namespace cordon
