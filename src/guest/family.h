// All of the sandbox's processes: those of its namespace or, without one, the guest's descendants.
#pragma once

#include <sys/types.h>

#include <functional>

namespace cordon {

// Returns in a child. The caller stays behind as its keeper, which outlasts all that the child
// starts.
void leave_keeper();

// For `processes_in`.
pid_t family_ancestor();

// These two are about the process group `group`, or with 0 about them all.
bool has_processes(pid_t group);
// One that waits for a processor or for the disk counts as running.
bool has_running_thread(pid_t group);

void signal_family(int number);
// So that no shell sees its job stop, parents are stopped first and continued last.
void freeze_family(bool is_frozen);
// Kills and reaps them all.
void end_family(const std::function<void(pid_t pid, int status)>& on_death);

}  // namespace cordon
