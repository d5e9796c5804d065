// Subordinate ids: those that /etc/subuid and /etc/subgid lend a user for namespaces of their own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "sys/files.h"

namespace cordon {

struct IdRange {
  uint32_t first = 0;
  uint32_t count = 0;

  // Inside, the range follows id 0. An id from outside it gives 0.
  [[nodiscard]] uint32_t inside(uint32_t id) const {
    return id - first < count ? id - first + 1 : 0;
  }
  [[nodiscard]] uint32_t outside(uint32_t id, uint32_t for_zero) const {
    return id == 0 || id > count ? for_zero : first + id - 1;
  }
  bool operator==(const IdRange&) const = default;
};

struct LentIds {
  IdRange users;
  IdRange groups;
};

// The host does not keep to what its tables say.
class LoanRefused : public Error {
 public:
  using Error::Error;
};

// The largest range that `table` lends this account, as far as an image has use for it. One that
// holds 0 or the account's `own` id is passed over.
std::optional<IdRange> find_lent_range(std::string_view table, std::string_view name, uid_t uid,
                                       uint32_t own);

std::optional<LentIds> find_lent_ids(std::string_view name, Owner own);

// Whether the programs are there that anyone but root needs to use them.
bool has_lending_programs();

// A user namespace with no process in it, where the caller's ids, the workload's and the lent ones
// stand for themselves. Throws LoanRefused.
Fd make_lending_namespace(const LentIds& lent, Owner workload);

}  // namespace cordon
