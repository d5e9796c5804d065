// What the sandbox sees of the file system.
#pragma once

#include <array>

#include "plan/host/facts.h"
#include "plan/identity.h"
#include "plan/plan.h"

namespace cordon::plan {

inline constexpr auto kDeviceLinks =
    std::to_array<std::pair<const char*, const char*>>({{"/dev/fd", "/proc/self/fd"},
                                                        {"/dev/stdin", "/proc/self/fd/0"},
                                                        {"/dev/stdout", "/proc/self/fd/1"},
                                                        {"/dev/stderr", "/proc/self/fd/2"},
                                                        {"/dev/ptmx", "pts/ptmx"}});

inline constexpr std::array kMaskedInProc = {
    "/proc/kcore",       "/proc/keys",        "/proc/timer_list",
    "/proc/timer_stats", "/proc/sched_debug", "/proc/latency_stats",
    "/proc/acpi",        "/proc/asound",      "/proc/scsi"};

std::string hosts_file_text();
std::string resolver_file_text();

// Fills in the plan's mounts and staged trees. `plan.strategy` must be set already.
void plan_view(const policy::Policy& policy, const Facts& facts, const WorkloadUser& workload_user,
               Plan& plan);

}  // namespace cordon::plan
