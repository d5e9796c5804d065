#include "state/writable.h"

#include <unistd.h>

#include <array>

#include "base/hash.h"
#include "base/wall_clock.h"
#include "plan/host/git_facts.h"
#include "plan/host/variable_files.h"
#include "plan/pins.h"

namespace cordon::state {
namespace {

void forget_removed(FdRef list) {
  for (const DirectoryEntry& entry : list_directory(list)) {
    if (faccessat(list.get(), entry.name.c_str(), F_OK, 0) < 0 && errno == ENOENT)
      remove_file(list, entry.name);
  }
}

void remember(const StateDirectory& state, const char* name,
              const std::vector<std::string>& paths) {
  if (paths.empty()) return;
  make_directory(state.fd(), name, S_IRWXU);
  const Fd list = open_file(state.fd(), name, kOpenDirectory);
  bool has_added = false;
  for (const std::string& path : paths) {
    if (symlinkat(path.c_str(), list.get(), sha256_hex(path).c_str()) == 0) {
      has_added = true;
    } else if (errno != EEXIST) {
      fail_errno("record {} in the state directory", path);
    }
  }
  if (has_added) forget_removed(list);
}

}  // namespace

void remember_paths(const StateDirectory& state, const plan::Plan& plan,
                    const policy::Policy& policy, const plan::Place& place) {
  if (!plan.git.record.empty()) {
    make_directory(state.fd(), plan::kGitRecordsDirectory, S_IRWXU);
    overwrite_file(state.fd(), join(plan::kGitRecordsDirectory, plan::git_record_name(place)),
                   plan.git.record);
  }
  std::vector<std::string> paths;
  for (const plan::Mount& mount : plan.mounts) {
    if (plan::writes_host(&mount)) paths.push_back(mount.source);
  }
  remember(state, plan::kWritableDirectory, std::exchange(paths, {}));
  for (const auto* files : {&policy.files, &policy.variable_files}) {
    for (const std::string& written : *files) {
      const std::string path =
          plan::absolute_path(written, place.current_directory, place.caller.home.path);
      if (plan::is_lasting_file(path))
        paths.push_back(join(resolve_path(std::string(parent_of(path))).path, base_name(path)));
    }
  }
  remember(state, plan::kPolicyFilesDirectory, paths);
}

void remember_moved_paths(const StateDirectory& state, const std::string& from,
                          const std::string& to) {
  for (const char* name : {plan::kWritableDirectory, plan::kPolicyFilesDirectory}) {
    const Fd list = try_open(state.fd(), name, kOpenDirectory);
    if (!list) continue;
    for (const DirectoryEntry& entry : list_directory(list)) {
      const std::optional<std::string> old = try_read_link(list, entry.name);
      const std::optional<Stat> status = try_stat(list, entry.name);
      if (!old || !status || !is_within(*old, from)) continue;
      const std::string path = rebase_path(*old, from, to);
      const std::string link = sha256_hex(path);
      if (symlinkat(path.c_str(), list.get(), link.c_str()) < 0 && errno != EEXIST)
        fail_errno("record {} in the state directory", path);
      // The link's time says since when workloads could write there, so the earlier one counts.
      const std::array times = {status->st_mtim, status->st_mtim};
      if (nanoseconds(try_stat(list, link).value_or(Stat{}).st_mtim) > nanoseconds(times[1]))
        check(utimensat(list.get(), link.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "record {}",
              path);
    }
  }
}

}  // namespace cordon::state
