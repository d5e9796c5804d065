// Operations on all of the sandbox's processes: those in its PID namespace or, without one, the
// guest's descendants.
#pragma once

#include <sys/types.h>

#include <functional>

namespace cordon::guest {

// Forks, and returns in the child. The parent stays behind as a subreaper, and outlives everything
// that the child starts.
void fork_under_subreaper();

// The ancestor to pass to `processes_in`: 0 if the guest is PID 1, otherwise the guest.
pid_t process_tree_root();

// Both look at the process group `group`, or at the whole sandbox if it is 0.
bool has_processes(pid_t group);
// A thread in state R or D counts as running.
bool has_running_thread(pid_t group);

void signal_all_processes(int number);
// Parents are stopped first and continued last, so that no shell sees its job stop.
void freeze_all_processes(bool is_frozen);
// Kills and reaps every process of the sandbox.
void kill_all_processes(const std::function<void(pid_t pid, int status)>& on_death);

}  // namespace cordon::guest
