// The system call filters, compiled when Cordon is built.
#pragma once

#include "plan/plan.h"
#include "sys/refusal.h"
#include "sys/seccomp.h"

namespace cordon::confine {

inline constexpr unsigned kFilterVariants = 28;

constexpr protocol::FilterChoice filter_variant(unsigned number) {
  if (number >= 20) {
    return {.allow_nesting = (number & 1) != 0,
            .intercept_renames = true,
            .forbid_set_id = (number & 2) != 0,
            .intercept_connects = (number & 4) != 0,
            .intercept_chowns = true};
  }
  if (number >= 16)
    return {.allow_nesting = (number & 1) != 0, .forbid_set_id = (number & 2) != 0, .trace = true};
  return {(number & 1) != 0, (number & 2) != 0, (number & 4) != 0, (number & 8) != 0};
}

FilterProgram filter_program(protocol::FilterChoice choice);

// An additional filter for one command, with its own listener. Selects the calls that the guest
// intercepts.
struct CommandFilter {
  bool paths = false;       // for --trace
  bool attributes = false;  // changes of a file's mode and the like, which Landlock does not see
  bool forks = false;
  [[nodiscard]] constexpr unsigned number() const {
    return (paths ? 1 : 0) | (attributes ? 2 : 0) | (forks ? 4 : 0);
  }
};
inline constexpr unsigned kCommandVariants = 8;
FilterProgram command_program(CommandFilter choice);

// An additional filter for a sandbox in the host's network and IPC namespaces. It denies the
// sockets and IPC calls that would reach them.
FilterProgram shared_host_program();

// An additional filter for a command on writable host mounts. It denies the calls that change a
// file through read access alone.
FilterProgram reader_program();

// tar and cp expect uid 0 to be able to chown, and fail otherwise. With a single mapped id that
// cannot work, so this additional filter makes chown to other ids succeed and do nothing.
FilterProgram ownerless_program();

// An additional filter for `sudo` in a sandbox with one id. The calls that return an id give 0, and
// setgroups and those that set an id to 0 succeed and do nothing.
FilterProgram emulated_root_program();
// Goes with that filter where the guest does not intercept chown: every chown succeeds and does
// nothing.
FilterProgram no_chown_program();

// Loads all of a guest's filters. Returns the seccomp listener, if `choice` has one.
Fd load_filters(protocol::FilterChoice choice, bool is_single_id_root, bool shares_host);

// An additional filter in a VM. It intercepts connect().
FilterProgram vm_program();

// What cordon-vm-files loads into itself: it can only work on files.
FilterProgram file_server_program();

// What the gateway loads into itself.
FilterProgram gateway_program();

// What cordon-screen loads into itself: it can only use its open descriptors, and memory.
FilterProgram screen_program();

}  // namespace cordon::confine
