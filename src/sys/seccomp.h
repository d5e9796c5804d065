// Loading a compiled seccomp filter, and answering the calls that it passes to a listener.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sys/fd.h"

namespace cordon {

// One BPF instruction a word.
using FilterProgram = std::span<const uint64_t>;

// A rename or connect with this in its sixth argument, which the kernel ignores, skips the
// listener. The listener makes its own calls that way. It decides nothing, so anyone may.
inline constexpr uint32_t kUnwatchedCall = 0x636f7264;

// Both need no_new_privs.
void load_filter(FilterProgram program);
Fd load_filter_with_listener(FilterProgram program);

struct HeldCall {
  uint64_t id;
  int pid;
  int number;
  std::array<uint64_t, 6> arguments;
};

// Nothing if the caller was interrupted first.
std::optional<HeldCall> receive_call(FdRef listener);
// Whether a call waits, without waiting for one; nothing once no process has the filter any more.
std::optional<bool> has_call(FdRef listener);
// These need a debugger's rights, and throw without them. Text ends at its NUL or at PATH_MAX.
std::string read_caller_text(const HeldCall& call, uint64_t address);
uint64_t read_caller_word(const HeldCall& call, uint64_t address);
std::string read_caller_bytes(const HeldCall& call, uint64_t address, size_t size);
void write_caller_bytes(const HeldCall& call, uint64_t address, std::string bytes);
// Ends the call with `error`. The call returns the negation, so 0 or less is a success. Without an
// `error`, the kernel carries it out.
void release_call(FdRef listener, const HeldCall& call, std::optional<int> error);

}  // namespace cordon
