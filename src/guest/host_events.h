// Tells a sandbox's own kernel of the host's writes, which it does not see: a VM's caches must drop
// what is outdated, and inotify watchers must get their events.
#pragma once

#include "protocol/messages.h"
#include "sys/fd.h"

namespace cordon::guest {

class HostEvents {
 public:
  void announce(const message::Touch& changes);

 private:
  Fd tree_;  // stays open, in case the workload takes away the right to read it
};

}  // namespace cordon::guest
