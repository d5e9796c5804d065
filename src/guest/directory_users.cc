#include "guest/directory_users.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/injected_calls.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/proc.h"

namespace cordon::guest {
namespace {

std::string reference_link(pid_t thread, int fd) {
  return fd == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread)
                        : fmt::format("/proc/{}/fd/{}", thread, fd);
}

bool leads_to_deleted(const std::string& link) {
  return try_read_link(kCurrentDirectory, link).value_or("").ends_with(" (deleted)");
}

std::vector<int> descriptors_of(pid_t thread) {
  std::vector<int> fds;
  try {
    for (const DirectoryEntry& entry : list_directory(
             open_file(kCurrentDirectory, fmt::format("/proc/{}/fd", thread), kOpenDirectory)))
      fds.push_back(parse_number<int>(entry.name).value_or(-1));
  } catch (const Error&) {
    return {};  // the thread has been killed
  }
  return fds;
}

// The same path can name another directory in a nested sandbox.
bool is_directory_at(const std::string& link, const std::string& path) {
  Stat used{};
  const std::optional<Stat> named = try_stat(kCurrentDirectory, path);
  return named && S_ISDIR(named->st_mode) && stat(link.c_str(), &used) == 0 &&
         is_same_file(used, *named);
}

void reopen_descriptor(InjectedCalls& calls, pid_t thread, int fd, const std::string& path) {
  const std::string info =
      read_file(kCurrentDirectory, fmt::format("/proc/{}/fdinfo/{}", thread, fd));
  constexpr std::string_view kFlags = "flags:\t";
  const std::string_view octal = std::string_view(info).substr(info.find(kFlags) + kFlags.size());
  int flags = 0;
  std::from_chars(octal.begin(), octal.end(), flags, 8);
  const int64_t fresh = calls.call(SYS_openat, {AT_FDCWD, calls.place(path), flags | O_DIRECTORY});
  calls.call(SYS_dup3, {fresh, fd, flags & O_CLOEXEC});
  calls.call(SYS_close, {fresh});
  // An offset means nothing in the new directory, and starting again would repeat entries.
  if (keyed_number(info, "pos:") != 0) calls.call(SYS_lseek, {fd, 0, SEEK_END});
}

}  // namespace

void DirectoryUsers::find(const Pause& pause, const std::string& path) {
  std::set<pid_t> listed;  // threads share their descriptors
  for (const auto& [id, thread] : pause.threads()) {
    std::vector<int> fds;
    if (thread_state(id) != kExitedState && listed.insert(thread.process).second)
      fds = descriptors_of(id);
    fds.push_back(AT_FDCWD);
    for (const int fd : fds) {
      const std::string link = reference_link(id, fd);
      const std::optional<std::string> target = try_read_link(kCurrentDirectory, link);
      if (target && is_within(*target, path) && is_directory_at(link, *target))
        references_.push_back({id, fd, *target});
    }
  }
}

void DirectoryUsers::open_replacements() {
  std::erase_if(references_, [](const Reference& each) {
    return !leads_to_deleted(reference_link(each.thread, each.fd));
  });
  for (const Reference& each : references_)
    replacements_[each.path] = try_open(kCurrentDirectory, each.path, O_PATH | O_DIRECTORY);
}

bool DirectoryUsers::is_stranded(pid_t thread) const {
  return std::ranges::any_of(references_, [&](const Reference& each) {
    return each.thread == thread && leads_to_deleted(reference_link(thread, each.fd));
  });
}

void DirectoryUsers::move_to_replacements(const Pause& pause) const {
  for (const auto& [thread, fd, old_path] : references_) {
    // Threads usually share their working directory, so one chdir serves them all.
    if (!pause.threads().at(thread).is_stopped || !leads_to_deleted(reference_link(thread, fd)))
      continue;
    try {
      const std::string path = read_link(
          kCurrentDirectory, fmt::format("/proc/self/fd/{}", replacements_.at(old_path).get()));
      if (!is_directory_at(fmt::format("/proc/{}/root{}", thread, path), path)) continue;
      InjectedCalls calls(thread);
      if (fd == AT_FDCWD) {
        calls.call(SYS_chdir, {calls.place(path)});
      } else {
        reopen_descriptor(calls, thread, fd, path);
      }
    } catch (const Error& error) {
      debug("thread {} keeps a replaced directory: {}", thread, error.what());
    }
  }
}

}  // namespace cordon::guest
