// The user namespace that the workload lives in, and the namespaces that it owns.
//
// The mounts are made before it is entered, by root or in an outer user namespace, so no capability
// inside it reaches them.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon {

// Gives the calling process's own new user namespace its one user and group.
void map_own_ids(Owner ids);

// A user namespace for a shifted mount, in which `on_disk` maps to `workload`. Needs root.
// `proc` is a /proc of the caller's process namespace.
Fd make_shifting_namespace(FdRef proc, Owner on_disk, Owner workload);

// A network namespace takes as long to make as all the mounts, so a helper process makes these on
// another processor meanwhile.
class InnerNamespaces {
 public:
  InnerNamespaces(const Plan& plan, FdRef proc);
  ~InnerNamespaces();

  // Waits for the helper to be gone, and moves the caller in, with the workload's ids.
  void enter();

 private:
  struct Helper;
  const Plan& plan_;
  std::unique_ptr<Helper> helper_;

  friend Fd make_shifting_namespace(FdRef proc, Owner on_disk, Owner workload);
};

}  // namespace cordon
