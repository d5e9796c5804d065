// The system calls that a workload may make. Anything not listed gets ENOSYS, so that libc falls
// back from calls that are newer than this list. Names that an architecture lacks are skipped.
#pragma once

#include <array>
#include <string_view>

namespace cordon::confine {

struct CallGroup {
  std::string_view why;
  std::string_view calls;  // separated by spaces
};

inline constexpr CallGroup kMessagingCalls = {
    "System V and POSIX messaging, which the IPC namespace confines",
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
    "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"};

inline constexpr auto kAllowedCalls = std::to_array<CallGroup>({
    {"reading and writing what is already open",
     "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
     "close_range dup dup2 dup3 fcntl flock pipe pipe2 splice tee vmsplice sendfile "
     "copy_file_range "
     "fadvise64 readahead fallocate ftruncate fsync fdatasync sync_file_range sync syncfs getdents "
     "getdents64 io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents"},
    {"files by name, which the mounts and Landlock confine",
     "stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink "
     "readlinkat getcwd chdir fchdir mkdir mkdirat rmdir link linkat symlink symlinkat unlink "
     "unlinkat truncate umask utime utimes futimesat utimensat "
     "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr "
     "removexattr lremovexattr fremovexattr name_to_handle_at inotify_init inotify_init1 "
     "inotify_add_watch inotify_rm_watch"},
    {"waiting for events",
     "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
     "epoll_pwait2 eventfd eventfd2 futex futex_waitv pause"},
    {"a process's own memory",
     "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
     "munlockall membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy "
     "set_mempolicy mbind"},
    {"processes and threads",
     "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
     "getpgrp "
     "setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq arch_prctl prctl "
     "pidfd_open getrlimit getrusage times getpriority setpriority ioprio_get "
     "ioprio_set sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr "
     "sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_max "
     "sched_get_priority_min sched_rr_get_interval getcpu restart_syscall"},
    {"signals, which the process namespace confines",
     "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
     "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd "
     "signalfd4"},
    {"debuggers, which reach only the sandbox's own processes",
     "ptrace process_vm_readv process_vm_writev pidfd_getfd"},
    {"clocks and timers",
     "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
     "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
     "timerfd_create timerfd_gettime timerfd_settime"},
    {"identity, which the user namespace confines",
     "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
     "setfsuid setgid setregid setresgid setfsgid setgroups capget capset"},
    {"sockets, which the network namespace confines",
     "bind listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt "
     "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    kMessagingCalls,
    {"facts about the machine", "uname sysinfo getrandom"},
    {"a program that confines itself further",
     "landlock_create_ruleset landlock_add_rule landlock_restrict_self"},
    {"these need a capability that only --cap-add grants, and stay inside the namespaces",
     "chroot sethostname setdomainname"},
});

inline constexpr CallGroup kExaminedCalls = {
    "the filter looks at their arguments, so an engine's own filter has to let them through",
    "clone unshare seccomp socket socketpair connect ioctl personality rename renameat renameat2 "
    "chmod fchmod fchmodat creat mknod mknodat open openat openat2 setrlimit prlimit64 chown "
    "fchown lchown fchownat"};

inline constexpr CallGroup kNestingCalls = {
    "a nested sandbox's own namespaces and mounts; refused without --allow-nesting",
    "setns mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick "
    "mount_setattr"};

// These get EPERM, which programs report more clearly than ENOSYS.
inline constexpr auto kRefusedCalls = std::to_array<CallGroup>({
    {"keyrings are shared with the host", "add_key request_key keyctl"},
    {"large parts of the kernel that builds and tests do not need",
     "bpf perf_event_open userfaultfd fanotify_init fanotify_mark modify_ldt"},
    {"it reaches a file without a path", "open_by_handle_at"},
    {"the machine's own state",
     "syslog reboot kexec_load kexec_file_load init_module finit_module delete_module swapon "
     "swapoff "
     "acct quotactl settimeofday clock_settime clock_adjtime adjtimex iopl ioperm vhangup"},
});

// Left out on purpose, so that they get ENOSYS.
inline constexpr auto kAbsentCalls = std::to_array<CallGroup>({
    {"its flags are behind a pointer, and the C library falls back only on ENOSYS", "clone3"},
    {"queued operations never pass through the filter",
     "io_uring_setup io_uring_enter io_uring_register"},
});

// All that the gateway may do, besides creating TCP sockets and non-executable memory. Anything
// else gets EPERM: it cannot open files, start processes, bind ports or send signals.
inline constexpr auto kGatewayCalls = std::to_array<CallGroup>({
    {"relaying",
     "accept4 connect shutdown getsockname getsockopt setsockopt read write sendto sendmsg "
     "recvfrom "
     "recvmsg close"},
    {"its event loop", "epoll_ctl epoll_wait epoll_pwait poll ppoll timerfd_settime futex"},
    {"memory", "brk munmap mremap madvise"},
    {"TLS, which wants the time, random bytes and a sign of forks",
     "clock_gettime gettimeofday time getrandom getpid"},
    {"ending", "exit exit_group rt_sigreturn restart_syscall"},
#ifdef CORDON_SANITIZE
    {"ASan asks at each throw", "sigaltstack"},
#endif
});

}  // namespace cordon::confine
