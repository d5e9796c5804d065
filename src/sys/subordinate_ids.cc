#include "sys/subordinate_ids.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "sys/subprocess.h"

namespace cordon {
inline namespace sys {
namespace {

constexpr uint32_t kMaxSubordinateIds = 65535;
// The caller's PATH is never searched, because it may include a workspace directory.
constexpr const char* kProgramDirectories = "/usr/bin:/bin:/usr/local/bin:/run/wrappers/bin";

void write_map(pid_t holder, std::string_view kind, uint32_t own, uint32_t workload,
               IdRange range) {
  std::vector<IdRange> extents = {{own, 1}, range};
  if (workload != own) extents.push_back({workload, 1});
  std::string map;
  std::vector<std::string> argv = {
      find_program(fmt::format("new{}map", kind), kProgramDirectories).value_or(""),
      std::to_string(holder)};
  for (const auto [first, count] : extents) {
    map += fmt::format("{0} {0} {1}\n", first, count);
    argv.insert(argv.end(), {std::to_string(first), std::to_string(first), std::to_string(count)});
  }
  if (geteuid() == 0)
    return write_setting(kCurrentDirectory, fmt::format("/proc/{}/{}_map", holder, kind), map);
  if (argv.front().empty()) fail("new{}map is missing; install the package uidmap", kind);
  if (const ProgramResult result = run_tool(argv); result.status != 0)
    fail("{}", trim(result.output));
}

}  // namespace

std::optional<IdRange> find_subordinate_range(std::string_view table, std::string_view name,
                                              uid_t uid, uint32_t own) {
  std::optional<IdRange> largest;
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() != 3 || (fields[0] != name && fields[0] != std::to_string(uid))) continue;
    const IdRange range{
        parse_number<uint32_t>(fields[1]).value_or(0),
        std::min(parse_number<uint32_t>(fields[2]).value_or(0), kMaxSubordinateIds)};
    const bool is_sound =
        range.first != 0 && range.count <= UINT32_MAX - range.first && range.inside(own) == 0;
    if (is_sound && range.count > largest.value_or(IdRange()).count) largest = range;
  }
  return largest;
}

std::optional<SubordinateIds> find_subordinate_ids(std::string_view name, Owner own) {
  const auto range_in = [&](const char* path, uint32_t id) {
    return find_subordinate_range(try_read_file(kCurrentDirectory, path).value_or(""), name,
                                  own.uid, id);
  };
  const std::optional<IdRange> users = range_in("/etc/subuid", own.uid);
  const std::optional<IdRange> groups = range_in("/etc/subgid", own.gid);
  if (!users || !groups) return std::nullopt;
  return SubordinateIds{*users, *groups};
}

bool has_id_map_programs() {
  return find_program("newuidmap", kProgramDirectories) &&
         find_program("newgidmap", kProgramDirectories);
}

// newuidmap and newgidmap need a live process, so a child stays in the namespace until its maps are
// written.
Fd make_subordinate_namespace(const SubordinateIds& subordinate, Owner workload) {
  try {
    Pipe life = make_pipe();
    const Process holder = fork_process(CLONE_NEWUSER, [&] {
      life.write.close();
      return static_cast<int>(read_all(life.read).size());
    });
    write_map(holder.pid(), "uid", geteuid(), workload.uid, subordinate.users);
    write_map(holder.pid(), "gid", getegid(), workload.gid, subordinate.groups);
    return open_file(kCurrentDirectory, fmt::format("/proc/{}/ns/user", holder.pid()), O_RDONLY);
  } catch (const Error& error) {
    throw IdMappingRefused(error.what(), error.code());
  }
}

}  // namespace sys
}  // namespace cordon
