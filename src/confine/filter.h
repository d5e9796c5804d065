// The system call filters, compiled when Cordon is built.
#pragma once

#include "plan/plan.h"
#include "sys/seccomp.h"

namespace cordon {

inline constexpr unsigned kFilterVariants = 20;

constexpr FilterChoice filter_variant(unsigned number) {
  if (number >= 16)
    return {.allow_nesting = (number & 1) != 0, .forbid_set_id = (number & 2) != 0, .trace = true};
  return {(number & 1) != 0, (number & 2) != 0, (number & 4) != 0, (number & 8) != 0};
}

FilterProgram filter_program(FilterChoice choice);

// What a traced command gets on top. It refuses nothing.
FilterProgram trace_program();

// User 0 is expected to give files away, and tar and cp fail if it cannot. There is nobody to give
// them to, so this second filter has such a call succeed and do nothing.
FilterProgram ownerless_program();

// What the gateway loads into itself.
FilterProgram gateway_program();

}  // namespace cordon
