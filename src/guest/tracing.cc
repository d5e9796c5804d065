#include "guest/tracing.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <semaphore>
#include <thread>

#include "base/error.h"
#include "base/path.h"
#include "confine/filter.h"
#include "confine/traced_calls.h"
#include "sys/resolve.h"

namespace cordon::guest {
namespace {

using Use = message::Traced::Use;

Use use_of(const SeccompNotification& call, const confine::TracedCall& form, bool exists) {
  using enum confine::TracedCall::Kind;
  if (form.kind == run) return Use::run;
  if (form.kind == look || (form.kind == make && exists)) return Use::read;
  if (form.kind == change || form.kind == make) return Use::write;
  const uint64_t argument = call.arguments.at(form.path + 1);
  const uint64_t flags = form.kind == open ? argument : read_caller_word(call, argument);
  return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0 ? Use::write : Use::read;
}

std::string full_path(const SeccompNotification& call, const confine::TracedCall& form) {
  std::string path = as_seen_by(call, read_caller_text(call, call.arguments.at(form.path)));
  if (path.starts_with('/')) return path;
  const int directory =
      form.has_directory ? static_cast<int>(call.arguments.at(form.path - 1)) : AT_FDCWD;
  return join(read_link(kCurrentDirectory, proc_fd_path(call, directory)), path);
}

std::vector<std::string> read_arguments(const SeccompNotification& call, uint64_t list) {
  constexpr size_t kMaxBytes = 2048;
  std::vector<std::string> arguments;
  for (size_t bytes = 0; list != 0; list += sizeof list) {
    const uint64_t address = read_caller_word(call, list);
    if (address == 0) break;
    if (bytes >= kMaxBytes) {
      arguments.emplace_back("...");
      break;
    }
    bytes += arguments.emplace_back(read_caller_text(call, address).substr(0, kMaxBytes - bytes))
                 .size() +
             3;
  }
  return arguments;
}

message::Traced describe(const SeccompNotification& call, const confine::TracedCall& form) {
  const std::string named = full_path(call, form);
  const ResolvedPath path = resolve_path(named.starts_with('/') ? named : "/");
  message::Traced traced{use_of(call, form, path.exists()), path.path, path.exists(),
                         path.exists()};
  if (traced.use == Use::write && !path.exists())
    traced.has_directory =
        try_stat(kCurrentDirectory, std::string(parent_of(path.path))).has_value();
  // A memfd or a deleted program has no path, but can be run through its descriptor.
  if (traced.use == Use::run && !path.exists()) {
    traced.exists = access(named.c_str(), F_OK) == 0 ||
                    read_caller_text(call, call.arguments.at(form.path)).empty();
  }
  if (traced.use == Use::run && path.exists() &&
      (!S_ISREG(path.status.st_mode) || access(path.path.c_str(), X_OK) < 0))
    traced.use = Use::read;  // the exec will fail
  if (traced.use == Use::run)
    traced.arguments = read_arguments(call, call.arguments.at(form.path + 1));
  traced.path.resize(std::min<size_t>(traced.path.size(), PATH_MAX));
  return traced;
}

}  // namespace

std::string as_seen_by(const SeccompNotification& call, std::string path) {
  for (const std::string_view own : {"/proc/self", "/proc/thread-self"}) {
    if (is_within(path, own)) path.replace(0, own.size(), fmt::format("/proc/{}", call.pid));
  }
  if (is_within(path, "/dev/fd")) path.replace(0, 4, fmt::format("/proc/{}", call.pid));
  return path;
}

std::string proc_fd_path(const SeccompNotification& call, int directory) {
  return directory == AT_FDCWD ? fmt::format("/proc/{}/cwd", call.pid)
                               : fmt::format("/proc/{}/fd/{}", call.pid, directory);
}

std::vector<message::Traced> describe_call(const SeccompNotification& call) noexcept {
  std::vector<message::Traced> uses;
  for (const confine::TracedCall& form : confine::kTracedCalls) {
    if (form.number != call.number) continue;
    try {
      uses.push_back(describe(call, form));
    } catch (const Error& error) {
      // With another error, such as a bad address, the call itself will fail.
      const bool is_hidden = error.code() == EPERM || error.code() == EACCES;
      if (is_hidden && form.kind == confine::TracedCall::Kind::run)
        uses.push_back({Use::run, "", true});
    }
  }
  return uses;
}

// The new thread may fork, so the calling thread takes no allocator lock until a notification
// arrives.
Launched launch_filtered(confine::CommandFilter filter, const std::function<Launched()>& launch_it,
                         Fd& listener, const std::function<void()>& serve) {
  Pipe done = make_pipe();
  std::binary_semaphore filtered(0);
  std::exception_ptr failure;
  Launched launched;
  std::jthread starter([&] {
    try {
      try {
        if (filter.attributes) load_filter(confine::reader_program());
        listener = load_filter_with_listener(confine::command_program(filter));
      } catch (const Error& error) {
        failure = std::make_exception_ptr(Error(
            error.code() == EBUSY
                ? fmt::format(
                      "{} cannot work here, as an outer sandbox holds the one seccomp listener",
                      filter.attributes ? "this backend" : "--trace")
                : error.what()));
      }
      filtered.release();
      if (!failure) launched = launch_it();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    [[maybe_unused]] const ssize_t written = write(done.write.get(), "x", 1);
  });
  filtered.acquire();
  for (std::array<pollfd, 2> fds = {{{done.read.get(), POLLIN}, {listener.get(), POLLIN}}};
       fds[0].revents == 0;) {
    if (poll(fds.data(), fds.size(), -1) > 0 && (fds[1].revents & POLLIN) != 0) serve();
  }
  starter.join();
  if (failure) std::rethrow_exception(failure);
  return launched;
}

}  // namespace cordon::guest
