#include "guest/attributes.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "confine/attribute_calls.h"
#include "guest/tracing.h"
#include "sys/files.h"

namespace cordon::guest {
namespace {

using Change = confine::AttributeCall::Change;
using Form = confine::AttributeCall::Form;

constexpr size_t kMaxValue = 64 << 10;

bool may_change(FdRef file, const WritablePaths& writable) {
  const std::string path = read_link(kCurrentDirectory, path_of(file));
  const bool is_in_memory = path.starts_with("/memfd:") && stat_of(file).st_nlink == 0;
  return is_in_memory || is_within_any(path, writable);
}

int set_times(const SeccompNotification& call, Change change, uint64_t address,
              const std::string& path) {
  std::array<timespec, 2> times{};
  for (timespec& time : address != 0 ? std::span(times) : std::span<timespec>()) {
    const auto next = [&] {
      return static_cast<int64_t>(read_caller_word(call, std::exchange(address, address + 8)));
    };
    time.tv_sec = next();
    if (change == Change::times) time.tv_nsec = next();
    if (change == Change::times_in_microseconds)
      time.tv_nsec = std::clamp<int64_t>(next(), -1, 1'000'000) * 1000;
  }
  return utimensat(AT_FDCWD, path.c_str(), address != 0 ? times.data() : nullptr, 0);
}

// The guest is under the same Landlock rules as the command, so a file that it cannot open is off
// limits. Such a file appears to have no xattrs instead of giving EACCES, because `ls -l` queries
// every file.
ssize_t read_extended(const SeccompNotification& call, Change change, FdRef file) {
  const std::string path = path_of(file);
  const mode_t mode = stat_of(file).st_mode;
  const bool is_list = change == Change::list_extended;
  if ((S_ISREG(mode) || S_ISDIR(mode)) &&
      !try_open(kCurrentDirectory, path, O_RDONLY | O_NONBLOCK)) {
    if (is_list) return 0;
    throw Error("out of reach", ENODATA);
  }
  const auto values = std::span(call.arguments).subspan(is_list ? 1 : 2);
  std::string bytes(std::min<uint64_t>(values[1], kMaxValue), '\0');
  const ssize_t size =
      check(is_list ? listxattr(path.c_str(), bytes.data(), bytes.size())
                    : getxattr(path.c_str(), read_caller_text(call, call.arguments[1]).c_str(),
                               bytes.data(), bytes.size()),
            "read an attribute");
  if (!bytes.empty()) write_caller_bytes(call, values[0], bytes.substr(0, size));
  return size;
}

int perform(const SeccompNotification& call, const confine::AttributeCall& form,
            const std::string& path) {
  const auto values =
      std::span(call.arguments).subspan(form.form == Form::directory_and_path ? 2 : 1);
  switch (form.change) {
    case Change::mode: return chmod(path.c_str(), values[0]);
    case Change::owner: return chown(path.c_str(), values[0], values[1]);
    case Change::length: return truncate(path.c_str(), static_cast<off_t>(values[0]));
    case Change::remove_extended:
      return removexattr(path.c_str(), read_caller_text(call, values[0]).c_str());
    case Change::set_extended: {
      if (values[2] > kMaxValue) throw Error("too large", E2BIG);
      const std::string value = read_caller_bytes(call, values[1], values[2]);
      return setxattr(path.c_str(), read_caller_text(call, values[0]).c_str(), value.data(),
                      value.size(), static_cast<int>(values[3]));
    }
    default: return set_times(call, form.change, values[0], path);
  }
}

}  // namespace

Fd open_call_target(const SeccompNotification& call, const confine::AttributeCall& form) {
  const bool has_directory = form.form == Form::directory_and_path;
  const int first = has_directory || form.form == Form::descriptor
                        ? static_cast<int>(call.arguments[0])
                        : AT_FDCWD;
  const uint64_t flags = form.flags != 0 ? call.arguments.at(form.flags) : 0;
  const uint64_t name =
      form.form == Form::descriptor ? 0 : call.arguments.at(has_directory ? 1 : 0);
  const std::string path = name != 0 ? read_caller_text(call, name) : "";
  if (name != 0 && path.empty() && (flags & AT_EMPTY_PATH) == 0) throw Error("no path", ENOENT);
  if (name == 0 && first < 0) throw Error("no file", EBADF);
  const std::string own = as_seen_by(call, path);
  const std::string start = proc_fd_path(call, first);
  if (path.empty()) return open_file(kCurrentDirectory, start, O_PATH);
  const bool follows = form.form != Form::link && (flags & AT_SYMLINK_NOFOLLOW) == 0;
  const Fd directory = own.starts_with('/') ? Fd() : open_file(kCurrentDirectory, start, O_PATH);
  return open_file(directory, own, O_PATH | (follows ? 0 : O_NOFOLLOW));
}

std::optional<int> change_attribute(const SeccompNotification& call,
                                    const WritablePaths& writable) noexcept {
  const auto* form =
      std::ranges::find(confine::kAttributeCalls, call.number, &confine::AttributeCall::number);
  if (form == confine::kAttributeCalls.end()) return std::nullopt;
  try {
    const Fd file = open_call_target(call, *form);
    if (form->change == Change::get_extended || form->change == Change::list_extended)
      return -static_cast<int>(read_extended(call, form->change, file));
    if (!may_change(file, writable)) return EACCES;
    check(perform(call, *form, path_of(file)), "change a file");
    return 0;
  } catch (const Error& error) {
    return error.code() != 0 ? error.code() : EACCES;
  } catch (const std::exception&) {
    return ENOMEM;
  }
}

}  // namespace cordon::guest
