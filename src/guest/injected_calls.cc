#include "guest/injected_calls.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/proc.h"
#include "sys/tracee.h"

namespace cordon::guest {
namespace {

constexpr int kSystemCallStop = SIGTRAP | 0x80;
constexpr int kInterruptStop = PTRACE_EVENT_STOP << 8;

#if defined(__x86_64__)
constexpr std::string_view kCallInstruction = "\x0f\x05";
constexpr size_t kInstructionAlignment = 1;

void load_call(user_regs_struct& registers, uint64_t instruction, long number,
               const std::array<int64_t, 6>& arguments) {
  registers.rip = instruction;
  registers.rax = number;
  registers.orig_rax = -1;  // otherwise the kernel might restart the interrupted call now
  registers.rdi = arguments[0];
  registers.rsi = arguments[1];
  registers.rdx = arguments[2];
  registers.r10 = arguments[3];
  registers.r8 = arguments[4];
  registers.r9 = arguments[5];
}

int64_t result_in(const user_regs_struct& registers) { return static_cast<int64_t>(registers.rax); }
#elif defined(__aarch64__)
constexpr std::string_view kCallInstruction("\x01\x00\x00\xd4", 4);
constexpr size_t kInstructionAlignment = 4;

void load_call(user_regs_struct& registers, uint64_t instruction, long number,
               const std::array<int64_t, 6>& arguments) {
  constexpr uint64_t kBranchType = 3 << 10;
  registers.pc = instruction;
  registers.pstate &= ~kBranchType;
  registers.regs[8] = number;
  std::ranges::copy(arguments, std::begin(registers.regs));
}

int64_t result_in(const user_regs_struct& registers) {
  return static_cast<int64_t>(registers.regs[0]);
}
#endif

user_regs_struct registers_of(pid_t thread) {
  user_regs_struct registers{};
  iovec set{&registers, sizeof registers};
  check(ptrace(PTRACE_GETREGSET, thread, long{NT_PRSTATUS}, &set), "read a thread's registers");
  if (set.iov_len != sizeof registers) fail("thread {} runs a 32-bit program", thread);
  return registers;
}

long set_registers(pid_t thread, user_regs_struct registers) {
  iovec set{&registers, sizeof registers};
  return ptrace(PTRACE_SETREGSET, thread, long{NT_PRSTATUS}, &set);
}

uint64_t count_filters(const std::string& thread) {
  return keyed_number(read_file(kCurrentDirectory, fmt::format("/proc/{}/status", thread)),
                      "Seccomp_filters:");
}

// Every process maps the vDSO, whose fallback paths make system calls.
uint64_t find_call_instruction(pid_t thread) {
  const std::string vector = read_file(kCurrentDirectory, fmt::format("/proc/{}/auxv", thread));
  Elf64_auxv_t entry{};
  for (size_t at = 0; entry.a_type != AT_SYSINFO_EHDR; at += sizeof entry) {
    if (at + sizeof entry > vector.size()) fail("thread {} has no vDSO", thread);
    std::memcpy(&entry, &vector[at], sizeof entry);
  }
  std::string code(8192, '\0');
  const iovec local{code.data(), code.size()};
  const iovec remote{reinterpret_cast<void*>(entry.a_un.a_val), code.size()};
  code.resize(check(process_vm_readv(thread, &local, 1, &remote, 1, 0), "read a vDSO"));
  for (size_t at = 0; at < code.size(); at += kInstructionAlignment) {
    if (std::string_view(code).substr(at).starts_with(kCallInstruction))
      return entry.a_un.a_val + at;
  }
  fail("the vDSO of thread {} makes no system call", thread);
}

}  // namespace

InjectedCalls::InjectedCalls(pid_t thread)
    : thread_(thread),
      instruction_(find_call_instruction(thread)),
      registers_(registers_of(thread)) {
  // The program's own filter might kill it for a call, and that of --trace would wait for the
  // guest.
  if (count_filters(std::to_string(thread)) != count_filters("self"))
    fail("thread {} has a further seccomp filter", thread);
  const uint64_t all = UINT64_MAX;
  check(ptrace(PTRACE_GETSIGMASK, thread, sizeof all, &signal_mask_), "read a signal mask");
  check(ptrace(PTRACE_SETSIGMASK, thread, sizeof all, &all), "block a thread's signals");
}

// The kernel decides about a restart on its way out of signal handling, so the registers are put
// back in a stop there, and not in a system call stop.
InjectedCalls::~InjectedCalls() {
  try {
    if (buffer_ != 0) call(SYS_munmap, {buffer_, PATH_MAX});
    interrupt_thread(thread_);
    resume_until(PTRACE_CONT, kInterruptStop);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the thread has been killed
  }
  set_registers(thread_, registers_);
  ptrace(PTRACE_SETSIGMASK, thread_, sizeof signal_mask_, &signal_mask_);
}

int64_t InjectedCalls::call(long number, const std::array<int64_t, 6>& arguments) {
  user_regs_struct registers = registers_;
  load_call(registers, instruction_, number, arguments);
  check(set_registers(thread_, registers), "set a thread's registers");
  resume_until(PTRACE_SYSCALL, kSystemCallStop);  // the entry
  resume_until(PTRACE_SYSCALL, kSystemCallStop);  // the exit
  const int64_t result = result_in(registers_of(thread_));
  if (result < 0)
    throw Error(fmt::format("call {} failed in thread {}", number, thread_),
                static_cast<int>(-result));
  return result;
}

int64_t InjectedCalls::place(const std::string& path) {
  if (path.size() >= PATH_MAX) throw Error("a path is too long", ENAMETOOLONG);
  if (buffer_ == 0) {
    buffer_ =
        call(SYS_mmap, {0, PATH_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0});
  }
  const iovec local{const_cast<char*>(path.c_str()), path.size() + 1};
  const iovec remote{reinterpret_cast<void*>(buffer_), local.iov_len};
  check(process_vm_writev(thread_, &local, 1, &remote, 1, 0), "write a path");
  return buffer_;
}

// SIGSTOP cannot be blocked. It is passed on, and the kernel applies it again at the detach.
void InjectedCalls::resume_until(int request, int wanted) const {
  for (long signal = 0;;) {
    check(ptrace(static_cast<__ptrace_request>(request), thread_, nullptr, signal),
          "resume a thread");
    // A blocking wait would never return for a killed process with other unreaped threads.
    siginfo_t event{};
    while (check(waitid(P_PID, thread_, &event, WEXITED | WNOHANG | WNOWAIT | __WALL),
                 "wait for a thread") == 0 &&
           event.si_pid == 0) {
      if (thread_state(thread_) == kExitedState) break;
      usleep(20);
    }
    if (event.si_code != CLD_TRAPPED) fail("thread {} has been killed", thread_);
    const bool is_interrupt = (event.si_status & ~0xff) == kInterruptStop;
    if (wanted == (is_interrupt ? kInterruptStop : event.si_status)) return;
    if (!is_interrupt && event.si_status != SIGSTOP) fail("thread {} has faulted", thread_);
    signal = is_interrupt ? 0 : SIGSTOP;
    if (wanted == kInterruptStop) interrupt_thread(thread_);
  }
}

}  // namespace cordon::guest
