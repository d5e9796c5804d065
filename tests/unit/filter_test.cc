// Runs the compiled filters in the kernel, against the rules that they were made from.
//
// Each probe runs behind a shield: an earlier filter that answers EDOM. Of two errnos the later
// filter's wins, so EDOM means that ours allows the call, and yet the call is never carried out.
#include "confine/filter.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "base/text.h"
#include "confine/syscall_rules.h"
#include "support.h"
#include "sys/abi.h"

namespace cordon::confine {
namespace {

constexpr int kAllowed = EDOM;
constexpr uint64_t kProbeMark = 0x70726f6265;
// The kernel ignores these in an int argument, so a filter must too.
constexpr uint64_t kHighBits = 0xffffffff00000000;

struct Probe {
  long number;
  std::array<uint64_t, 5> arguments{};
  uint64_t last_argument = kProbeMark;
  int expected = 0;
};

// Negative if this processor lacks the call.
long number_of(std::string_view name) {
  const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
  if (number == __NR_SCMP_ERROR) fail("libseccomp does not know the call {}", name);
  return number;
}

// Lets through only what the child needs, and that only without a probe's mark.
std::vector<uint64_t> compile_shield() {
  scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(kAllowed));
  check(seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(kAllowed)), "shield");
  const scmp_arg_cmp unmarked{5, SCMP_CMP_NE, kProbeMark, 0};
  for (const int call : {SYS_seccomp, SYS_exit_group}) {
    check(seccomp_rule_add_array(context, SCMP_ACT_ALLOW, call, 1, &unmarked), "shield");
  }
  const Fd file = make_memory_file();
  check(seccomp_export_bpf(context, file.get()), "shield");
  seccomp_release(context);
  std::vector<uint64_t> program(stat_of(file).st_size / sizeof(uint64_t));
  check(pread(file.get(), program.data(), program.size() * sizeof(uint64_t), 0), "shield");
  return program;
}

// Allocates nothing once a filter is on, and must never unwind into the test program.
void probe_and_exit(const std::vector<FilterProgram>& filters, const std::vector<Probe>& probes,
                    int* errors) noexcept {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) _exit(1);
  for (const FilterProgram filter : filters) load_filter(filter);
  for (const Probe& probe : probes) {
    const auto [a, b, c, d, e] = probe.arguments;
    *errors++ = syscall(probe.number, a, b, c, d, e, probe.last_argument) < 0 ? errno : 0;
  }
  // Not _exit, before which ASan makes calls of its own.
  syscall(SYS_exit_group, 0L, 0L, 0L, 0L, 0L, 0L);
  __builtin_trap();
}

std::vector<int> errors_under(const std::vector<FilterProgram>& filters,
                              const std::vector<Probe>& probes) {
  const size_t size = probes.size() * sizeof(int);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_errno("map the probes' results");
  const pid_t child = check(fork(), "fork");
  if (child == 0) probe_and_exit(filters, probes, static_cast<int*>(memory));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  std::vector<int> errors(probes.size());
  std::memcpy(errors.data(), memory, size);
  munmap(memory, size);
  return errors;
}

class Filter : public testing::TestWithParam<unsigned> {
 protected:
  void expect(int error, std::string_view calls, std::array<uint64_t, 5> arguments = {}) {
    for (const std::string_view name : split(calls, ' ')) {
      if (const long number = number_of(name); number >= 0) {
        probes.push_back({.number = number, .arguments = arguments, .expected = error});
      }
    }
  }

  [[nodiscard]] virtual FilterProgram program() const { return filter_program(choice); }

  void run_probes() const {
    ASSERT_FALSE(probes.empty());
    const std::vector<uint64_t> shield = compile_shield();
    ASSERT_EQ(errors_under({shield}, {{SYS_getpid}}), std::vector{kAllowed});
    ASSERT_EQ(errors_under({shield}, probes), std::vector(probes.size(), kAllowed));
    const std::vector<int> errors = errors_under({shield, program()}, probes);
    for (size_t index = 0; index < probes.size(); ++index) {
      EXPECT_EQ(errors[index], probes[index].expected)
          << "call " << probes[index].number << testing::PrintToString(probes[index].arguments);
    }
  }

  protocol::FilterChoice choice = filter_variant(GetParam());
  std::vector<Probe> probes;
};

INSTANTIATE_TEST_SUITE_P(Variants, Filter, testing::Range(0U, kFilterVariants));

TEST_P(Filter, EveryCallGetsItsListedAnswerOrIsAbsent) {
  for (const CallGroup& group : kAllowedCalls) expect(kAllowed, group.calls);
  for (const CallGroup& group : kRefusedCalls) expect(EPERM, group.calls);
  for (const CallGroup& group : kAbsentCalls) expect(ENOSYS, group.calls);
  expect(choice.allow_nesting ? kAllowed : EPERM, kNestingCalls.calls);
  // Those with rules about their arguments, which are all 0 here.
  expect(kAllowed, "clone unshare seccomp ioctl personality rename renameat renameat2");
  expect(kAllowed, "connect setrlimit prlimit64 chown fchown lchown fchownat");
  expect(kAllowed, "chmod fchmod fchmodat creat mknod mknodat open openat");
  expect(choice.forbid_set_id ? ENOSYS : kAllowed, "openat2");

  // On x86-64 the kernel keeps these two, uretprobe and uprobe, from every filter.
  std::set<long> covered = {335, 336};
  for (const Probe& probe : probes) covered.insert(probe.number);
  for (long number = 0; number < 1024; ++number) {
    if (!covered.contains(number)) probes.push_back({.number = number, .expected = ENOSYS});
  }
  run_probes();
}

#ifdef __x86_64__
TEST_P(Filter, X32CallsAreAbsent) {
  for (long number = 0; number < 1024; ++number) {
    probes.push_back({.number = __X32_SYSCALL_BIT | number, .expected = ENOSYS});
  }
  run_probes();
}
#endif

TEST_P(Filter, NamespacesAndListenersNeedNesting) {
  const int nested = choice.allow_nesting ? kAllowed : EPERM;
  for (const uint64_t flag : {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC,
                              CLONE_NEWUTS, CLONE_NEWCGROUP}) {
    expect(nested, "clone unshare", {flag});
    expect(nested, "clone unshare", {flag | CLONE_FS | kHighBits});
  }
  expect(nested, "unshare", {CLONE_NEWTIME});
  expect(choice.trace ? kAllowed : nested, "seccomp",
         {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER});
  expect(kAllowed, "seccomp", {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC});
  expect(kAllowed, "clone", {CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | SIGCHLD});
  expect(kAllowed, "unshare", {CLONE_FILES});
  expect(ENOSYS, "clone3");
  run_probes();
}

TEST_P(Filter, OnlyTypingIntoATerminalIsRefused) {
  for (const uint64_t request : {TIOCSTI, TIOCLINUX}) {
    expect(EPERM, "ioctl", {0, request});
    for (int bit = 0; bit < 64; ++bit) {
      expect(bit < 32 ? kAllowed : EPERM, "ioctl", {0, request ^ (uint64_t{1} << bit)});
    }
  }
  expect(kAllowed, "ioctl", {0, TCGETS});
  expect(kAllowed, "ioctl", {0, TIOCGPTN | kHighBits});
  run_probes();
}

TEST_P(Filter, OnlyCommonSocketFamiliesExist) {
  for (uint64_t family = 0; family < 64; ++family) {
    const bool common = family == AF_UNIX || family == AF_INET || family == AF_INET6;
    for (const uint64_t argument : {family, family | kHighBits}) {
      expect(common ? kAllowed : ENOSYS, "socket", {argument, SOCK_RAW, NETLINK_NETFILTER});
      expect(family == AF_UNIX ? kAllowed : ENOSYS, "socketpair", {argument, SOCK_STREAM});
    }
  }
  for (uint64_t protocol = 0; protocol < MAX_LINKS; ++protocol) {
    const int refusal = protocol == NETLINK_AUDIT ? EPROTONOSUPPORT : ENOSYS;
    expect(protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG ? kAllowed : refusal,
           "socket", {AF_NETLINK, SOCK_RAW, protocol});
  }
  run_probes();
}

TEST_P(Filter, OnlyHarmlessPersonalitiesExist) {
  expect(kAllowed, "personality", {UINT32_MAX});
  expect(kAllowed, "personality", {uint64_t{PER_LINUX32} | ADDR_NO_RANDOMIZE | UNAME26});
  expect(ENOSYS, "personality", {READ_IMPLIES_EXEC});
  expect(ENOSYS, "personality", {MMAP_PAGE_ZERO | ADDR_NO_RANDOMIZE});
  run_probes();
}

TEST_P(Filter, OnlyTheLimitOnCoreDumpsCannotBeSet) {
  for (uint64_t resource = 0; resource < RLIM_NLIMITS; ++resource) {
    const bool is_core = resource == RLIMIT_CORE;
    for (const uint64_t argument : {resource, resource | kHighBits}) {
      expect(is_core ? 0 : kAllowed, "setrlimit", {argument, 8});
      expect(kAllowed, "prlimit64", {0, argument, 0, 8});
      for (const uint64_t pointer : {uint64_t{8}, kHighBits}) {
        expect(is_core ? 0 : kAllowed, "prlimit64", {0, argument, pointer, 0});
        expect(is_core ? EPERM : kAllowed, "prlimit64", {0, argument, pointer, pointer});
      }
    }
  }
  run_probes();
}

TEST_P(Filter, SetIdModesAreRefusedWhereAsked) {
  for (const uint64_t mode : {0755, 01777, 04755, 02755, 06755}) {
    const int error = choice.forbid_set_id && (mode & (S_ISUID | S_ISGID)) != 0 ? EPERM : kAllowed;
    expect(error, "chmod fchmod creat mknod", {0, mode});
    expect(error, "fchmodat mknodat", {0, 0, mode});
    for (const uint64_t flags : {O_CREAT | O_WRONLY, O_TMPFILE | O_RDWR}) {
      expect(error, "open", {0, flags, mode});
      expect(error, "openat", {0, 0, flags, mode});
    }
    expect(kAllowed, "open", {0, O_DIRECTORY, mode});
    expect(kAllowed, "openat", {0, 0, O_RDWR, mode});
    probes.push_back({.number = abi::kFchmodat2, .arguments = {0, 0, mode}, .expected = ENOSYS});
  }
  run_probes();
}

// The shield would outrank a listener, so these go without it: null paths can only give EFAULT.
// A seccomp notification that has no listener gives ENOSYS.
TEST_P(Filter, RenamesAreInterceptedWhereAskedUnlessMarked) {
  expect(0, "rename renameat renameat2");
  ASSERT_EQ(errors_under({}, probes), std::vector(probes.size(), EFAULT));
  EXPECT_EQ(errors_under({filter_program(choice)}, probes),
            std::vector(probes.size(), choice.intercept_renames ? ENOSYS : EFAULT));
  EXPECT_EQ(errors_under({filter_program(choice)}, {{SYS_renameat2, {}, kBypassListener}}),
            std::vector{EFAULT});
}

TEST_P(Filter, ChownsAreInterceptedWhereAskedUnlessMarked) {
  const std::vector<Probe> chowns = {{SYS_fchownat}, {SYS_fchownat, {}, kBypassListener}};
  EXPECT_EQ(errors_under({filter_program(choice)}, chowns),
            (std::vector{choice.intercept_chowns ? ENOSYS : EFAULT, EFAULT}));
}

TEST_P(Filter, ConnectsAreInterceptedWhereAskedUnlessMarkedOrLocal) {
  constexpr uint64_t kNoFd = UINT32_MAX;
  const std::vector<Probe> connects = {
      {SYS_connect, {kNoFd, 0, sizeof(sockaddr_in)}},
      {SYS_connect, {kNoFd, 0, sizeof(sockaddr_un)}},
      {SYS_connect, {kNoFd, 0, sizeof(sockaddr_in)}, kBypassListener}};
  EXPECT_EQ(errors_under({filter_program(choice)}, connects),
            (std::vector{choice.intercept_connects ? ENOSYS : EBADF, EBADF, EBADF}));
}

class GatewayFilter : public Filter {
 protected:
  [[nodiscard]] FilterProgram program() const override { return gateway_program(); }
};

INSTANTIATE_TEST_SUITE_P(Only, GatewayFilter, testing::Values(0U));

TEST_P(GatewayFilter, LeavesNothingButRelaying) {
  for (const CallGroup& group : kGatewayCalls) expect(kAllowed, group.calls);
  expect(kAllowed, "mmap mprotect", {0, 0, PROT_READ | PROT_WRITE});
  expect(kAllowed, "socket", {AF_INET6, SOCK_STREAM | SOCK_NONBLOCK});
  std::set<long> covered = {335, 336};
  for (const Probe& probe : probes) covered.insert(probe.number);
  for (long number = 0; number < 1024; ++number) {
    if (!covered.contains(number)) probes.push_back({.number = number, .expected = EPERM});
  }
  expect(EPERM, "open openat openat2 execve execveat clone clone3 fork kill ptrace bind listen");
  expect(EPERM, "mmap mprotect", {0, 0, PROT_READ | PROT_EXEC});
  expect(EPERM, "socket", {AF_UNIX, SOCK_STREAM});
  expect(EPERM, "socket", {AF_INET, SOCK_DGRAM});
  run_probes();
}

}  // namespace
}  // namespace cordon::confine
