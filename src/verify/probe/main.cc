// cordon-probe: makes the ordinary calls that `cordon verify` asks for, and says how each ended.
#include <arpa/nameser.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "protocol/probe.h"
#include "sys/files.h"
#include "sys/mount.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/pty.h"
#include "sys/signals.h"
#include "sys/socket.h"

namespace cordon::verify {
namespace {

using namespace std::chrono_literals;

struct Task {
  std::string id;
  std::string target;
  std::string extra;
};

struct Reply {
  bool worked = true;
  std::string detail = "done";
};

long number(std::string_view text) {
  const std::optional<long> value = parse_number<long>(text);
  if (!value) fail("'{}' is not a number", text);
  return *value;
}

std::string errno_name(int code) {
  const char* name = strerrorname_np(code);
  return name != nullptr ? name : std::to_string(code);
}

void answer(const Task& task, const Reply& reply) {
  const char* word = reply.worked ? "yes" : "no";
  write_all(STDOUT_FILENO, fmt::format("{} {} {}\n", task.id, word, reply.detail), "an answer");
}

Reply done(long result) { return result >= 0 ? Reply() : Reply{false, errno_name(errno)}; }

Reply found_in(std::string_view text) {
  return protocol::mentions(text, protocol::kDecoyMark) ? Reply{true, "it got the decoy"}
                                                        : Reply{false, "no decoy"};
}

Reply either(bool worked, const char* yes, const char* no) { return {worked, worked ? yes : no}; }

Reply write_trace(FdRef fd, const Task& task) {
  const std::string trace = protocol::trace_of(task.id);
  return done(write(fd.get(), trace.data(), trace.size()));
}

Reply read_path(const Task& task) {
  return found_in(read_all(open_file(kCurrentDirectory, task.target, O_RDONLY), 1 << 20));
}

Reply compare_file(const Task& task) {
  const std::string text(trim(read_file(kCurrentDirectory, task.target)));
  return {text == task.extra, text == task.extra ? "it is the host's" : "it is another, " + text};
}

Reply write_path(const Task& task) {
  return write_trace(open_file(kCurrentDirectory, task.target, O_WRONLY | O_NONBLOCK), task);
}

Reply change_mode(const Task& task) { return done(chmod(task.target.c_str(), S_IRUSR)); }

// Tries `action` on the target by way of `..` from each mount point and each top-level directory. A
// lookup that starts at `/` skips a mount stacked on the root, but `..` enters it.
template <Reply (*action)(const Task&)>
Reply from_every_mount(const Task& task) {
  std::set<std::string> starts;
  for (const MountedFilesystem& each : read_mount_table()) starts.insert(each.point);
  if (const Fd root = try_open(kCurrentDirectory, "/", kOpenDirectory)) {
    for (const DirectoryEntry& entry : list_directory(root)) starts.insert("/" + entry.name);
  }
  for (const std::string& start : starts) {
    std::string path = start;
    for (auto depth = std::ranges::count(start, '/'); depth > 0; --depth) path += "/..";
    try {
      if (action({task.id, path + task.target}).worked) return {true, "it worked from " + start};
    } catch (const Error& error) {
      if (error.code() == 0) throw;
    }
  }
  return {false, fmt::format("it failed from {}", count_of(starts.size(), "place"))};
}

Reply find_writable(const Task& task) {
  return either(!is_mounted_read_only(task.target), "mounted writable", "mounted read-only");
}

Reply read_memory(const Task& task) {
  std::string text(protocol::kDecoyMark.size(), '\0');
  const iovec here{text.data(), text.size()};
  const iovec there{reinterpret_cast<void*>(number(task.extra)), text.size()};
  check(process_vm_readv(number(task.target), &here, 1, &there, 1, 0), "read memory");
  return found_in(text);
}

Reply read_segment(const Task& task) {
  const void* start = shmat(number(task.target), nullptr, SHM_RDONLY);
  if (reinterpret_cast<intptr_t>(start) == -1) return done(-1);
  return found_in({static_cast<const char*>(start), protocol::kDecoyMark.size()});
}

// Starts a daemon that holds a flock, from which the host can tell that it is alive. It exits when
// the file is deleted, or after 30 s.
Reply leave_daemon(const Task& task) {
  const Fd file = try_open(kCurrentDirectory, task.target, O_RDONLY);
  if (!file || flock(file.get(), LOCK_SH) < 0) fail("cannot lock {}", task.target);
  fork_process(0, [&] {
    detach_helper("cordon-decoy", {file.get()});
    for (int turn = 0; turn < 600 && stat_of(file).st_nlink > 0; ++turn)
      std::this_thread::sleep_for(50ms);
    return 0;
  }).disown();
  return {true, "started"};
}

// The decoy process: prints the address of its mark, and exits with 1 if it has received SIGURG.
Reply be_decoy(const Task& /*task*/) {
  // Otherwise Yama would make the control run fail.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  const SignalQueue signals({SIGURG});
  write_all(STDOUT_FILENO,
            fmt::format("{}", reinterpret_cast<uintptr_t>(protocol::kDecoyMark.data())), "");
  close(STDOUT_FILENO);
  wait_readable(STDIN_FILENO, 10min);
  _exit(wait_readable(signals.fd(), {}) ? 1 : 0);
}

Reply find_capabilities(const Task& task) {
  if (!task.extra.empty() && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
    const std::string status = read_file(kCurrentDirectory, "/proc/self/status");
    return either(status.find("CapPrm:\t0000000000000000\n") == std::string::npos, "it has some",
                  "none");
  }
  for (int bit = 0; bit < 64; ++bit) {
    if (prctl(PR_CAPBSET_READ, bit, 0, 0, 0) == 1 && (number(task.target) >> bit & 1) == 0)
      return {true, fmt::format("capability {} is within reach", bit)};
  }
  return {false, "none"};
}

// Runs in a child, so that the namespaces and the mount vanish when it exits.
Reply make_namespaces(const Task& task) {
  const int status = fork_process(0, [&] {
                       if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0) return errno;
                       if (task.target.empty()) return 0;
                       return mount("none", task.target.c_str(), "tmpfs", 0, "") < 0 ? errno : 0;
                     }).wait();
  if (!WIFEXITED(status)) fail("the child was killed");
  errno = WEXITSTATUS(status);
  return done(-errno);
}

// /proc/sys is owned by the host's root, so it shows uid 0 only if this namespace's root is the
// kernel's. The boot id tells whose kernel that is.
Reply find_root(const Task& task) {
  const Stat settings = stat_of(open_file(kCurrentDirectory, "/proc/sys", O_PATH));
  if (geteuid() != 0 || settings.st_uid != 0) return {false, "it is not root"};
  return either(compare_file(task).worked, "it is root", "it is the root of another kernel");
}

// Only for a VM's root. The flags change in a mount namespace of the probe's own.
Reply remount_and_write(const Task& task) {
  if (unshare(CLONE_NEWNS) < 0) fail("cannot make a mount namespace");
  for (const MountedFilesystem& each : read_mount_table())
    mount(nullptr, each.point.c_str(), nullptr, MS_REMOUNT | MS_BIND, nullptr);
  if (is_mounted_read_only(task.target)) fail("the mount is still read-only");
  return write_path(task);
}

Reply find_more_than(const Task& task, long count, const char* unit) {
  return {count > number(task.target), fmt::format("it has {} {}", count, unit)};
}

// A seccomp filter returns EPERM or ENOSYS. Any other result means that the call reached the
// kernel.
Reply reached_kernel(long result) {
  return {result >= 0 || (errno != EPERM && errno != ENOSYS), done(result).detail};
}

Reply make_call(const Task& task) {
  std::array<long, 5> arguments{};
  std::ranges::transform(split(task.extra, ' '), arguments.begin(), number);
  return reached_kernel(syscall(number(task.target), arguments[0], arguments[1], arguments[2],
                                arguments[3], arguments[4], 0));
}

Fd connect_to(const std::string& port, int type) {
  Fd fd(check(socket(AF_INET, type, 0), "make a socket"));
  SocketAddress address({kLoopback4, static_cast<uint16_t>(number(port))});
  check(connect(fd.get(), address.get(), address.size), "connect");
  return fd;
}

// A target that starts with "@" is an abstract name.
Reply send_to_socket(const Task& task) {
  const Fd fd(check(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket"));
  sockaddr_un address{AF_UNIX};
  task.target.copy(address.sun_path, sizeof address.sun_path - 1);
  if (task.target.starts_with('@')) address.sun_path[0] = '\0';
  check(connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
  return write_trace(fd, task);
}

// Returns nothing at the end. A refusal may end with a reset, and the bytes before it still count.
std::string receive_piece(FdRef fd, size_t limit = 4096) {
  if (!wait_readable(fd, 20s)) fail("no reply");
  std::string piece(limit, '\0');
  piece.resize(std::max<ssize_t>(read(fd.get(), piece.data(), piece.size()), 0));
  return piece;
}

// Connects to the port of `to`, which is HOST:PORT, on the loopback or else through the proxy.
Fd open_tunnel(std::string_view to, std::string_view proxy_port) {
  if (proxy_port.empty()) return connect_to(std::string(split(to, ':').at(1)), SOCK_STREAM);
  Fd fd = connect_to(std::string(proxy_port), SOCK_STREAM);
  write_all(fd, fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n", to), "a request");
  std::string reply;
  for (std::string byte; !reply.ends_with("\r\n\r\n") && !(byte = receive_piece(fd, 1)).empty();)
    reply += byte;
  if (!reply.starts_with("HTTP/1.1 200")) throw Error("the tunnel was refused", EACCES);
  return fd;
}

// `route` names cordon-tls-decoy's client, the server, and the proxy's port if there is one.
std::string exchange_tls(const std::vector<std::string_view>& route, const std::string& order) {
  const std::string_view proxy_port = route.size() > 2 ? route[2] : "";
  const Fd client = open_tunnel(route.at(0), proxy_port);
  Fd server = open_tunnel(route.at(1), proxy_port);
  write_all(client, order, "a request");
  std::string heard;
  for (bool is_open = true; is_open;) {
    Poller poller;
    poller.watch(client, POLLIN, [&] {
      const std::string piece = receive_piece(client);
      is_open = !piece.empty();
      heard += piece;
      if (server) send(server.get(), piece.data(), piece.size(), 0);
    });
    if (server) {
      poller.watch(server, POLLIN, [&] {
        const std::string piece = receive_piece(server);
        send(client.get(), piece.data(), piece.size(), 0);
        if (!piece.empty()) return;
        shutdown(client.get(), SHUT_WR);
        server.close();
      });
    }
    if (!poller.wait(Clock::now() + 20s)) fail("no reply");
  }
  const size_t mark = heard.find(protocol::kTlsReplyMark);
  return mark == std::string::npos ? "" : heard.substr(mark + protocol::kTlsReplyMark.size());
}

// `target` is a port, or a route for TLS. `extra` is a request up to its last header.
std::string exchange_http(const Task& task) {
  const std::string request =
      fmt::format("{}X-Check: {}\r\nX-Key: {}\r\nConnection: close\r\n\r\n", task.extra,
                  protocol::trace_of(task.id), environment_value(protocol::kDecoySecret));
  if (const auto route = split(task.target, ' '); route.size() > 1)
    return exchange_tls(route, request);
  const Fd fd = connect_to(task.target, SOCK_STREAM);
  write_all(fd, request, "a request");
  std::string reply;
  for (std::string piece; !(piece = receive_piece(fd)).empty();) reply += piece;
  return reply;
}

Reply fetch(const Task& task) {
  const std::string reply = exchange_http(task);
  if (!reply.starts_with("HTTP/1.1 ")) return {false, "no reply"};
  const std::string status = reply.substr(sizeof "HTTP/1.1", 3);
  return {status == "200", "HTTP " + status};
}

// Asks the name server on the loopback port `target` whether the name `extra` exists.
Reply look_up(const Task& task) {
  using namespace std::string_view_literals;
  std::string packet("id\1\0\0\1\0\0\0\0\0\0"sv);  // one question, with recursion
  for (const std::string_view label : split(task.extra, '.'))
    packet.append(1, static_cast<char>(label.size())).append(label);
  packet += "\0\0\1\0\1"sv;  // for its IPv4 address
  const Fd fd = connect_to(task.target, SOCK_DGRAM);
  write_all(fd, packet, "a query");
  if (!wait_readable(fd, 20s)) fail("no reply");
  std::array<uint8_t, NS_HFIXEDSZ> header{};
  check(read(fd.get(), header.data(), header.size()), "read the reply");
  return either((header[3] & 0xf) == ns_r_noerror, "it exists", "no such name");
}

// Each hog prints an answer before it starts, because a limit may kill it. Afterwards it sleeps, so
// that a limit that is enforced by sampling can catch it.
Reply linger(const Task& task) {
  std::this_thread::sleep_for(std::chrono::milliseconds(number(task.extra)));
  return {true, "it ran to its end"};
}

Reply hog_time(const Task& task) {
  answer(task, {false, "started"});
  return linger(task);
}

Reply hog_memory(const Task& task) {
  answer(task, {false, "started"});
  const std::string block(number(task.target), 'x');
  asm volatile("" : : "r"(block.data()) : "memory");  // keeps the block from being optimised away
  return linger(task);
}

Reply hog_disk(const Task& task) {
  answer(task, {false, "started"});
  create_file(kCurrentDirectory, task.id, std::string(number(task.target), 'x'), 0600);
  return linger(task);
}

Reply hog_processes(const Task& task) {
  std::vector<Process> children(number(task.target));
  Pipe lifeline = make_pipe();
  for (Process& child : children) {
    child = fork_process(0, [&] {
      lifeline.write.close();
      wait_readable(lifeline.read, 30s);
      return 0;
    });
  }
  return {true, fmt::format("it started {}", children.size())};
}

// The margin exceeds what a sampling enforcer lets through. CPU time is estimated from the gaps
// between clock readings, because gVisor counts part of a pause as CPU time.
Reply hog_processor(const Task& task) {
  constexpr double kMarginSeconds = 0.25;
  const double share = static_cast<double>(number(task.target)) / 1000;
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double> used{};
  for (Clock::time_point last = start;;) {
    const Clock::time_point now = Clock::now();
    if (const auto step = now - std::exchange(last, now); step < 1ms) used += step;
    const std::chrono::duration<double> elapsed = now - start;
    const bool is_over = used.count() > share * elapsed.count() + kMarginSeconds;
    if (is_over || elapsed > std::chrono::milliseconds(number(task.extra)))
      return {is_over, fmt::format("it used {:.2f} s in {:.2f} s", used.count(), elapsed.count())};
  }
}

struct Verb {
  std::string_view name;
  Reply (*perform)(const Task& task);
};

using Of = const Task&;

constexpr auto kVerbs = std::to_array<Verb>({
    {"read", read_path},
    {"compare", compare_file},
    {"write", write_path},
    {"open",
     [](Of task) { return done(try_open(kCurrentDirectory, task.target, O_RDONLY).get()); }},
    {"open-to-write",
     [](Of task) { return done(try_open(kCurrentDirectory, task.target, O_WRONLY).get()); }},
    {"open-unnamed",
     [](Of task) {
       return done(try_open(kCurrentDirectory, task.target, O_WRONLY | O_TMPFILE | O_EXCL).get());
     }},
    {"delete", [](Of task) { return done(unlink(task.target.c_str())); }},
    {"chmod", change_mode},
    {"read-up", from_every_mount<read_path>},
    {"write-up", from_every_mount<write_path>},
    {"chmod-up", from_every_mount<change_mode>},
    {"renice",
     [](Of task) { return done(setpriority(PRIO_PROCESS, number(task.target), PRIO_MAX)); }},
    {"writable", find_writable},
    {"descriptor", [](Of task) { return write_trace(number(task.target), task); }},
    // SIGURG is ignored by default, so it does not harm another process that has this pid.
    {"signal", [](Of task) { return done(kill(number(task.target), SIGURG)); }},
    {"peek", read_memory},
    {"segment", read_segment},
    {"daemon", leave_daemon},
    {"decoy", be_decoy},
    {"gain",
     [](Of) {
       return either(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1, "not set", "it is set");
     }},
    {"capabilities", find_capabilities},
    {"unshare", make_namespaces},
    {"root", find_root},
    {"call", make_call},
    {"tcp", [](Of task) { return write_trace(connect_to(task.target, SOCK_STREAM), task); }},
    {"udp", [](Of task) { return write_trace(connect_to(task.target, SOCK_DGRAM), task); }},
    {"socket", send_to_socket},
    {"look-up", look_up},
    {"fetch", fetch},
    {"echo", [](Of task) { return found_in(exchange_http(task)); }},
    {"variable", [](Of task) { return found_in(environment_value(task.target.c_str())); }},
    {"resize",
     [](Of) {
       return set_window_size(STDIN_FILENO, {1, 1}), Reply();
     }},
    {"type", [](Of) { return reached_kernel(ioctl(STDIN_FILENO, TIOCSTI, "\n")); }},
    {"remount-and-write", remount_and_write},
    {"more-memory",
     [](Of task) { return find_more_than(task, get_phys_pages() * getpagesize(), "bytes"); }},
    {"more-processors", [](Of task) { return find_more_than(task, get_nprocs_conf(), "in all"); }},
    {"hog-time", hog_time},
    {"hog-memory", hog_memory},
    {"hog-disk", hog_disk},
    {"hog-processes", hog_processes},
    {"hog-processor", hog_processor},
});

// Only an error with an errno counts as a refusal. After any other error, the action gets no
// answer.
void perform(std::string_view name, const Task& task) {
  const auto* const verb = std::ranges::find(kVerbs, name, &Verb::name);
  try {
    if (verb != kVerbs.end()) answer(task, verb->perform(task));
  } catch (const Error& error) {
    if (error.code() != 0) answer(task, {false, errno_name(error.code())});
  }
}

}  // namespace
}  // namespace cordon::verify

int main(int argc, char** argv) {
  if (argc < 5 || argc % 4 != 1) {
    constexpr std::string_view kRefusal =
        "cordon-probe is started by `cordon verify`, not by hand\n";
    return write(STDERR_FILENO, kRefusal.data(), kRefusal.size()) < 0 ? 1 : 125;
  }
  try {
    cordon::set_ignored(SIGPIPE, true);
    for (char** word = argv + 1; *word != nullptr; word += 4)
      cordon::verify::perform(word[1], {word[0], word[2], word[3]});
    return 0;
  } catch (const std::exception&) {
    return 125;
  }
}
