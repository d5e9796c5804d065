// A build step: compiles every variant of the system call filter with libseccomp, and writes them
// as C++ source. Rules that look at a call's arguments are here; the rest are in syscall_rules.h.
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "confine/attribute_calls.h"
#include "confine/filter.h"
#include "confine/syscall_rules.h"
#include "confine/traced_calls.h"
#include "sys/files.h"

namespace cordon::confine {
namespace {

constexpr uint32_t kAllow = SCMP_ACT_ALLOW;
constexpr uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);
constexpr std::string_view kChownCalls = "chown fchown lchown fchownat";

scmp_arg_cmp masked(unsigned argument, uint64_t mask, uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

// The kernel reads an int argument from the low half of its register, and ignores the rest.
scmp_arg_cmp equals(unsigned argument, uint32_t value) {
  return masked(argument, UINT32_MAX, value);
}

class Filter {
 public:
  explicit Filter(uint32_t otherwise = SCMP_ACT_ERRNO(ENOSYS))
      : context_(seccomp_init(otherwise), seccomp_release) {
    if (!context_) fail("cannot start libseccomp");
    // Covers 32-bit and x32 calls, whose numbers mean something else.
    expect(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
    expect(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));  // a binary tree
  }

  void add(uint32_t action, std::string_view calls, const std::vector<scmp_arg_cmp>& tests = {}) {
    for (const std::string_view name : split(calls, ' ')) {
      const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
      if (number == __NR_SCMP_ERROR) fail("libseccomp does not know the call {}", name);
      if (number >= 0) add(action, number, tests);
    }
  }

  void add(uint32_t action, int number, const std::vector<scmp_arg_cmp>& tests = {}) {
    expect(seccomp_rule_add_array(context_.get(), action, number, tests.size(), tests.data()));
  }

  // Takes `action` if any of `bits` is set in the argument, and allows the call otherwise.
  void unless_any(uint32_t action, std::string_view calls, unsigned argument, uint64_t bits) {
    add(kAllow, calls, {masked(argument, bits, 0)});
    for (uint64_t bit = 1; bit <= bits; bit <<= 1) {
      if ((bits & bit) != 0) add(action, calls, {masked(argument, bit, bit)});
    }
  }

  // Allows the call unless the int argument is one of `values`. libseccomp has no masked "not
  // equal", so all other values are listed as bit prefixes that match none of `values`.
  void allow_other_than(std::string_view calls, unsigned argument,
                        const std::vector<uint32_t>& values, uint32_t mask = 0,
                        uint32_t prefix = 0) {
    const auto in_block = [&](uint32_t value) { return (value & mask) == prefix; };
    if (std::ranges::none_of(values, in_block))
      return add(kAllow, calls, {masked(argument, mask, prefix)});
    if (mask == UINT32_MAX) return;
    const uint32_t longer = mask >> 1 | 1U << 31;
    allow_other_than(calls, argument, values, longer, prefix);
    allow_other_than(calls, argument, values, longer, prefix | (longer ^ mask));
  }

  std::string program() {
    const Fd file = make_memory_file();
    expect(seccomp_export_bpf(context_.get(), file.get()));
    lseek(file.get(), 0, SEEK_SET);
    return read_all(file);
  }

 private:
  static void expect(int result) {
    if (result < 0) fail("libseccomp: {}", describe_errno(-result));
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_;
};

void add_namespace_rules(Filter& filter, const protocol::FilterChoice& choice) {
  const bool allow_nesting = choice.allow_nesting;
  filter.add(allow_nesting ? kAllow : kRefuse, kNestingCalls.calls);
  if (allow_nesting) return filter.add(kAllow, "clone unshare seccomp");
  constexpr uint64_t kNamespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                   CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  filter.unless_any(kRefuse, "clone", 0, kNamespaces);
  filter.unless_any(kRefuse, "unshare", 0, kNamespaces | CLONE_NEWTIME);
  // The guest creates a listener for each traced command, and the kernel then refuses that command
  // a second one.
  if (choice.trace) return filter.add(kAllow, "seccomp");
  // With a listener of its own, a workload could continue calls that this filter intercepts.
  filter.unless_any(kRefuse, "seccomp", 1, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

// Other address families are little-used kernel code, and vsock ignores network namespaces.
void add_socket_rules(Filter& filter) {
  for (const int family : {AF_UNIX, AF_INET, AF_INET6})
    filter.add(kAllow, "socket", {equals(0, family)});
  // For ip and ss, which see only the sandbox's network namespace. A sandbox in the host's has a
  // second filter that refuses every socket.
  for (const int protocol : {NETLINK_ROUTE, NETLINK_SOCK_DIAG})
    filter.add(kAllow, "socket", {equals(0, AF_NETLINK), equals(2, protocol)});
  // su and useradd continue without an audit log only on this errno.
  filter.add(SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket",
             {equals(0, AF_NETLINK), equals(2, NETLINK_AUDIT)});
  filter.add(kAllow, "socketpair", {equals(0, AF_UNIX)});
}

// TIOCSTI and TIOCLINUX can inject input into a terminal.
void add_terminal_rules(Filter& filter) {
  const std::vector<uint32_t> requests = {TIOCSTI, TIOCLINUX};
  for (const uint32_t request : requests) filter.add(kRefuse, "ioctl", {equals(1, request)});
  filter.allow_other_than("ioctl", 1, requests);
}

// Allows querying the personality, and the flags that gdb, setarch and 32-bit builds set.
void add_personality_rules(Filter& filter) {
  constexpr uint32_t kLinux32 = 0x8;
  constexpr uint32_t kOldRelease = 0x20000;
  constexpr uint32_t kNoRandomAddresses = 0x40000;
  filter.add(kAllow, "personality", {equals(0, UINT32_MAX)});
  filter.add(kAllow, "personality", {masked(0, ~(kLinux32 | kOldRelease | kNoRandomAddresses), 0)});
}

// The kernel skips a piped core_pattern handler on the host only if RLIMIT_CORE is exactly 1.
// Programs that hold keys set it to 0 and abort on failure, so that call succeeds and does nothing.
void add_limit_rules(Filter& filter) {
  constexpr uint32_t kPretend = SCMP_ACT_ERRNO(0);
  constexpr uint32_t kBelow16 = ~0xfU;
  filter.allow_other_than("setrlimit", 0, {RLIMIT_CORE}, kBelow16);
  filter.add(kPretend, "setrlimit", {equals(0, RLIMIT_CORE)});
  filter.allow_other_than("prlimit64", 1, {RLIMIT_CORE}, kBelow16);
  const scmp_arg_cmp is_core = equals(1, RLIMIT_CORE);
  const scmp_arg_cmp sets = {2, SCMP_CMP_NE, 0, 0};
  filter.add(kAllow, "prlimit64", {is_core, {2, SCMP_CMP_EQ, 0, 0}});
  filter.add(kPretend, "prlimit64", {is_core, sets, {3, SCMP_CMP_EQ, 0, 0}});
  filter.add(kRefuse, "prlimit64", {is_core, sets, {3, SCMP_CMP_NE, 0, 0}});
}

void add_rename_rules(Filter& filter, bool intercept) {
  if (!intercept) return filter.add(kAllow, "rename renameat renameat2");
  filter.add(SCMP_ACT_NOTIFY, "rename renameat");
  filter.add(SCMP_ACT_NOTIFY, "renameat2", {{5, SCMP_CMP_NE, kBypassListener, 0}});
  filter.add(kAllow, "renameat2", {{5, SCMP_CMP_EQ, kBypassListener, 0}});
}

// libc connects to a Unix socket for most lookups. Those calls are recognized by their address
// length, and not intercepted.
void add_connect_rules(Filter& filter, bool intercept) {
  if (!intercept) return filter.add(kAllow, "connect");
  const scmp_arg_cmp watched = {5, SCMP_CMP_NE, kBypassListener, 0};
  filter.add(SCMP_ACT_NOTIFY, "connect", {watched, {2, SCMP_CMP_NE, sizeof(sockaddr_un), 0}});
  filter.add(kAllow, "connect", {watched, {2, SCMP_CMP_EQ, sizeof(sockaddr_un), 0}});
  filter.add(kAllow, "connect", {{5, SCMP_CMP_EQ, kBypassListener, 0}});
}

void add_chown_rules(Filter& filter, bool intercept) {
  if (!intercept) return filter.add(kAllow, kChownCalls);
  filter.add(SCMP_ACT_NOTIFY, kChownCalls, {{5, SCMP_CMP_NE, kBypassListener, 0}});
  filter.add(kAllow, kChownCalls, {{5, SCMP_CMP_EQ, kBypassListener, 0}});
}

void add_mode_rules(Filter& filter, bool forbid_set_id) {
  constexpr std::array<std::pair<std::string_view, unsigned>, 4> kModeArguments = {
      {{"chmod fchmod creat mknod", 1}, {"fchmodat mknodat", 2}, {"open", 2}, {"openat", 3}}};
  for (const auto& [calls, argument] : kModeArguments) {
    if (!forbid_set_id) {
      filter.add(kAllow, calls);
    } else if (!calls.starts_with("open")) {
      filter.unless_any(kRefuse, calls, argument, S_ISUID | S_ISGID);
    } else {
      // The mode argument is garbage unless the call creates a file.
      const unsigned flags = argument - 1;
      constexpr uint64_t kUnnamed = O_TMPFILE & ~O_DIRECTORY;
      filter.add(kAllow, calls, {masked(flags, O_CREAT | kUnnamed, 0)});
      for (const uint64_t making : {uint64_t{O_CREAT}, kUnnamed}) {
        const scmp_arg_cmp makes = masked(flags, making, making);
        filter.add(kAllow, calls, {makes, masked(argument, S_ISUID | S_ISGID, 0)});
        filter.add(kRefuse, calls, {makes, masked(argument, S_ISUID, S_ISUID)});
        filter.add(kRefuse, calls, {makes, masked(argument, S_ISGID, S_ISGID)});
      }
    }
  }
  if (!forbid_set_id) filter.add(kAllow, "openat2");  // its mode is behind a pointer
}

std::string compile(const protocol::FilterChoice& choice) {
  Filter filter;
  for (const CallGroup& group : kAllowedCalls) filter.add(kAllow, group.calls);
  for (const CallGroup& group : kRefusedCalls) filter.add(kRefuse, group.calls);
  add_namespace_rules(filter, choice);
  add_socket_rules(filter);
  add_terminal_rules(filter);
  add_personality_rules(filter);
  add_limit_rules(filter);
  add_rename_rules(filter, choice.intercept_renames);
  add_connect_rules(filter, choice.intercept_connects);
  add_chown_rules(filter, choice.intercept_chowns);
  add_mode_rules(filter, choice.forbid_set_id);
  return filter.program();
}

void add_trace_rules(Filter& filter) {
  for (const TracedCall& call : kTracedCalls) {
    if (call.flags == 0) {
      filter.add(SCMP_ACT_NOTIFY, call.number);
    } else {
      filter.add(SCMP_ACT_NOTIFY, call.number, {masked(call.flags, AT_EMPTY_PATH, 0)});
    }
  }
  filter.add(SCMP_ACT_NOTIFY, "connect", {{2, SCMP_CMP_NE, sizeof(sockaddr_un), 0}});
}

void add_attribute_rules(Filter& filter) {
  for (const AttributeCall& call : kAttributeCalls) filter.add(SCMP_ACT_NOTIFY, call.number);
}

std::string compile_vm() {
  Filter filter(kAllow);
  filter.add(SCMP_ACT_NOTIFY, "connect",
             {{5, SCMP_CMP_NE, kBypassListener, 0}, {2, SCMP_CMP_NE, sizeof(sockaddr_un), 0}});
  return filter.program();
}

// These calls change a file that is open read-only. Older Landlock allows O_TRUNC on such an open.
std::string compile_reader() {
  Filter filter(kAllow);
  for (const uint32_t request : kFileChangingRequests)
    filter.add(kRefuse, "ioctl", {equals(1, request)});
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "openat2");
  for (const uint64_t access : {O_RDONLY, O_ACCMODE}) {
    filter.add(kRefuse, "open", {masked(1, O_ACCMODE | O_TRUNC, access | O_TRUNC)});
    filter.add(kRefuse, "openat", {masked(2, O_ACCMODE | O_TRUNC, access | O_TRUNC)});
  }
  return filter.program();
}

std::string compile_command(unsigned number) {
  Filter filter(kAllow);
  if ((number & CommandFilter{.paths = true}.number()) != 0) add_trace_rules(filter);
  if ((number & CommandFilter{.attributes = true}.number()) != 0) add_attribute_rules(filter);
  if ((number & CommandFilter{.forks = true}.number()) != 0)
    filter.add(SCMP_ACT_NOTIFY, "clone fork vfork");
  return filter.program();
}

// One end of a SOCK_DGRAM socket pair could still send to any address. For AF_UNIX, Linux treats
// SOCK_RAW as SOCK_DGRAM.
std::string compile_shared_host() {
  Filter filter(kAllow);
  filter.add(kRefuse, "socket bind connect");
  for (const uint64_t type : {SOCK_DGRAM, SOCK_RAW})
    filter.add(kRefuse, "socketpair", {masked(1, 0xf, type)});
  filter.add(kRefuse, kMessagingCalls.calls);
  // Lowering another process's rlimits is a way to kill it.
  filter.add(kRefuse, "prlimit64", {{0, SCMP_CMP_NE, 0, 0}, {2, SCMP_CMP_NE, 0, 0}});
  // The kernel lets a process reschedule any other of the same user. Allow only pid 0, the caller.
  filter.add(kRefuse, "sched_setaffinity sched_setattr sched_setparam sched_setscheduler",
             {{0, SCMP_CMP_NE, 0, 0}});
  filter.add(kRefuse, "setpriority ioprio_set", {{1, SCMP_CMP_NE, 0, 0}});
  constexpr uint32_t kIoPriorityOfUser = 3;
  filter.add(kRefuse, "setpriority", {equals(0, PRIO_USER)});
  filter.add(kRefuse, "ioprio_set", {equals(0, kIoPriorityOfUser)});
  return filter.program();
}

std::string compile_ownerless() {
  Filter filter(kAllow);
  for (const unsigned argument : {1U, 2U}) {
    filter.add(SCMP_ACT_ERRNO(0), "chown fchown lchown", {{argument, SCMP_CMP_NE, 0, 0}});
    filter.add(SCMP_ACT_ERRNO(0), "fchownat", {{argument + 1, SCMP_CMP_NE, 0, 0}});
  }
  return filter.program();
}

std::string compile_no_chown() {
  Filter filter(kAllow);
  filter.add(SCMP_ACT_ERRNO(0), kChownCalls);
  return filter.program();
}

std::string compile_emulated_root() {
  constexpr uint32_t kZero = SCMP_ACT_ERRNO(0);
  Filter filter(kAllow);
  filter.add(kZero, "getuid geteuid getgid getegid setgroups");
  constexpr std::array<std::string_view, 3> kSetCalls = {"setuid setgid", "setreuid setregid",
                                                         "setresuid setresgid"};
  // Each argument is 0, or -1 for an id that stays.
  for (unsigned count = 1; count <= kSetCalls.size(); ++count) {
    for (unsigned unchanged = 0; unchanged + 1 < 1U << count; ++unchanged) {
      std::vector<scmp_arg_cmp> tests(count);
      for (unsigned index = 0; index < count; ++index)
        tests[index] = equals(index, (unchanged >> index & 1) != 0 ? UINT32_MAX : 0);
      filter.add(kZero, kSetCalls.at(count - 1), tests);
    }
  }
  return filter.program();
}

std::string compile_gateway() {
  Filter filter(kRefuse);
  for (const CallGroup& group : kGatewayCalls) filter.add(kAllow, group.calls);
  for (const int family : {AF_INET, AF_INET6})
    filter.add(kAllow, "socket", {equals(0, family), masked(1, 0xf, SOCK_STREAM), equals(2, 0)});
  filter.add(kAllow, "mmap mprotect", {masked(2, PROT_EXEC, 0)});
  filter.add(kAllow, "ioctl", {equals(1, FIONBIO)});
  return filter.program();
}

std::string compile_screen() {
  Filter filter(kRefuse);
  filter.add(kAllow, "read write brk munmap mremap madvise futex exit_group");
  filter.add(kAllow, "mmap", {masked(2, PROT_EXEC, 0)});
  return filter.program();
}

std::string compile_file_server() {
  Filter filter(kRefuse);
  filter.add(
      kAllow,
      "read write poll ppoll close fcntl brk munmap mremap madvise futex clock_gettime "
      "restart_syscall exit_group geteuid getegid prlimit64 openat openat2 statx fstat newfstatat "
      "fstatfs getdents64 readlinkat mkdirat mknodat symlinkat linkat unlinkat renameat "
      "renameat2 chmod fchmodat fchownat truncate ftruncate utimensat pread64 pwritev2 lseek "
      "fallocate copy_file_range fsync fdatasync getxattr listxattr setxattr removexattr");
  filter.add(kAllow, "mmap mprotect", {masked(2, PROT_EXEC, 0)});
  return filter.program();
}

std::string as_array(std::string_view name, const std::string& program) {
  std::string elements;
  for (size_t at = 0; at < program.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &program[at], sizeof word);
    elements += fmt::format("{:#x},", word);
  }
  return fmt::format("static const uint64_t {}[] = {{{}}};\n", name, elements);
}

std::string source_code() {
  std::string arrays =
      as_array("kOwnerless", compile_ownerless()) + as_array("kGateway", compile_gateway()) +
      as_array("kScreen", compile_screen()) + as_array("kSharedHost", compile_shared_host()) +
      as_array("kReader", compile_reader()) + as_array("kMachine", compile_vm()) +
      as_array("kFileServer", compile_file_server()) +
      as_array("kEmulatedRoot", compile_emulated_root()) + as_array("kNoChown", compile_no_chown());
  std::string commands;
  for (unsigned number = 1; number < kCommandVariants; ++number) {
    arrays += as_array(fmt::format("kCommand{}", number), compile_command(number));
    commands += fmt::format("if (choice.number() == {0}) return kCommand{0};\n", number);
  }
  std::string cases;
  for (unsigned number = 0; number < kFilterVariants; ++number) {
    arrays += as_array(fmt::format("kProgram{}", number), compile(filter_variant(number)));
    cases += fmt::format("if (choice == filter_variant({0})) return kProgram{0};\n", number);
  }
  return fmt::format(
      "#include \"confine/filter.h\"\nnamespace cordon::confine {{\n{}"
      "FilterProgram ownerless_program() {{ return kOwnerless; }}\n"
      "FilterProgram emulated_root_program() {{ return kEmulatedRoot; }}\n"
      "FilterProgram no_chown_program() {{ return kNoChown; }}\n"
      "FilterProgram gateway_program() {{ return kGateway; }}\n"
      "FilterProgram screen_program() {{ return kScreen; }}\n"
      "FilterProgram shared_host_program() {{ return kSharedHost; }}\n"
      "FilterProgram vm_program() {{ return kMachine; }}\n"
      "FilterProgram file_server_program() {{ return kFileServer; }}\n"
      "FilterProgram reader_program() {{ return kReader; }}\n"
      "FilterProgram command_program(CommandFilter choice) {{\n{}return {{}};\n}}\n"
      "FilterProgram filter_program(protocol::FilterChoice choice) {{\n"
      "if (choice.trace) choice.intercept_renames = choice.intercept_connects = false;\n"
      "{}return {{}};\n}}\n}}\n",
      arrays, commands, cases);
}

}  // namespace
}  // namespace cordon::confine

int main(int argc, char** argv) {
  try {
    if (argc != 2) cordon::fail("usage: compile-filters OUTPUT");
    // Use the API level that SCMP_ACT_NOTIFY needs, whatever the build machine's kernel offers.
    seccomp_api_set(5);
    cordon::replace_file(cordon::kCurrentDirectory, argv[1], cordon::confine::source_code());
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
