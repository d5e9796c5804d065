#include "guest/chowns.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "confine/attribute_calls.h"
#include "guest/attributes.h"
#include "protocol/sudo.h"
#include "sys/files.h"
#include "sys/mount.h"
#include "sys/recorded_owner.h"

namespace cordon::guest {
namespace {

constexpr auto kUnchangedId = static_cast<uid_t>(-1);

const confine::AttributeCall* chown_form_of(const SeccompNotification& call) {
  const auto* form =
      std::ranges::find(confine::kAttributeCalls, call.number, &confine::AttributeCall::number);
  const bool is_chown = form != confine::kAttributeCalls.end() &&
                        form->change == confine::AttributeCall::Change::owner;
  return is_chown ? form : nullptr;
}

uint64_t filters_of(const std::string& process) {
  return keyed_number(try_read_file(kCurrentDirectory, "/proc/" + process + "/status").value_or(""),
                      "Seccomp_filters:");
}

// What `sudo` has started is known by its additional filter.
bool is_emulated_root(const SeccompNotification& call) {
  static const uint64_t kOwnFilters = filters_of("self");
  return filters_of(std::to_string(call.pid)) > kOwnFilters;
}

void record_in_image(const SeccompNotification& call, const confine::AttributeCall& form,
                     const RecordedOwner& change) {
  static const uint64_t kImageMount = mount_id_of(open_file(kCurrentDirectory, "/", O_PATH));
  const Fd entry = open_call_target(call, form);
  if (mount_id_of(entry) != kImageMount) return;
  // sed -i, useradd and editors pass the owner that they see on to the file that replaces another.
  // That is always the one id, so the file keeps its owner in the image instead.
  const Stat seen = stat_of(entry);
  if (form.form == confine::AttributeCall::Form::descriptor && S_ISREG(seen.st_mode) &&
      change.or_else(owner_of(seen)) == owner_of(seen))
    return;
  // As a real chown would, this copies the entry up, and clears its set-id bits.
  chown_past_listener(entry, kUnchangedId, kUnchangedId);
  record_owner(entry, change);
}

}  // namespace

bool is_recorded_chown(const SeccompNotification& call) {
  if (chown_form_of(call) == nullptr) return false;
  static const bool kRecords = access(protocol::kRecordsOwnersFile, F_OK) == 0;
  return kRecords;
}

std::optional<int> record_chown(const SeccompNotification& call) noexcept {
  const confine::AttributeCall& form = *chown_form_of(call);
  const auto id = [&](size_t index) {
    const size_t first = form.form == confine::AttributeCall::Form::directory_and_path ? 2 : 1;
    const auto value = static_cast<uid_t>(call.arguments.at(first + index));
    return value == kUnchangedId ? std::nullopt : std::optional(value);
  };
  const RecordedOwner change{id(0), id(1)};
  const bool is_root = getuid() == 0;
  try {
    if (!is_root && !is_emulated_root(call)) return std::nullopt;
    record_in_image(call, form, change);
  } catch (const Error& error) {
    // The guest may fail to find a file that the caller can, as after a chroot.
    if (error.code() == ENOSPC || error.code() == EDQUOT) return error.code();
  } catch (const std::exception&) {
    return ENOMEM;
  }
  const Owner own{getuid(), getgid()};
  return change.or_else(own) == own ? std::nullopt : std::optional(0);
}

void chown_past_listener(FdRef file, uid_t uid, gid_t gid) {
  syscall(SYS_fchownat, file.get(), "", uid, gid, AT_EMPTY_PATH, kBypassListener);
}

}  // namespace cordon::guest
