// Subordinate ids: the ranges that /etc/subuid and /etc/subgid grant a user for user namespaces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "sys/files.h"
#include "sys/refusal.h"

namespace cordon {
inline namespace sys {

struct IdRange {
  uint32_t first = 0;
  uint32_t count = 0;

  // Inside the sandbox, the range starts at id 1. A host id that is not in the range gives 0.
  [[nodiscard]] uint32_t inside(uint32_t id) const {
    return id - first < count ? id - first + 1 : 0;
  }
  [[nodiscard]] uint32_t outside(uint32_t id, uint32_t for_zero) const {
    return id == 0 || id > count ? for_zero : first + id - 1;
  }
  bool operator==(const IdRange&) const = default;
};

struct SubordinateIds {
  IdRange users;
  IdRange groups;
};

// The largest range that `table` grants this account, capped at the 65,535 ids that an image can
// use. A range that contains 0 or the account's `own` id is skipped.
std::optional<IdRange> find_subordinate_range(std::string_view table, std::string_view name,
                                              uid_t uid, uint32_t own);

std::optional<SubordinateIds> find_subordinate_ids(std::string_view name, Owner own);

// Whether newuidmap and newgidmap are installed. Every user but root needs them to map the ranges.
bool has_id_map_programs();

// Creates a user namespace with no process in it, which maps the caller's ids, the workload's ids
// and the subordinate ids to themselves. Throws IdMappingRefused.
Fd make_subordinate_namespace(const SubordinateIds& subordinate, Owner workload);

}  // namespace sys
}  // namespace cordon
