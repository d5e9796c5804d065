// Looks after the overlays of copy-on-write mounts.
#pragma once

#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "sys/poller.h"

namespace cordon::confine {

// A volatile overlay leaves a marker in its workdir that makes the next mount fail. Removing
// directories can block on the disk, so a start only renames the old one. A run that lasts removes
// those, and so does a start that finds many.
void set_workdir_aside(const std::string& storage);

// Overlayfs does not notice when the host replaces a file in a lower layer. This has the overlays
// look their names up again. No guard rests on it.
class LayerRefresh {
 public:
  // The guest must not have started a command yet.
  LayerRefresh(const plan::Plan& plan, const StartedGuest& guest);

  // Refreshes them if a second has passed. An idle sandbox is not woken for that; it catches up
  // when a client connects.
  void watch(Poller& poller, bool is_idle);
  [[nodiscard]] bool is_needed() const { return !overlays_.empty(); }

 private:
  void refresh();

  pid_t guest_;
  std::vector<Fd> overlays_;
  std::vector<std::string> untidy_;  // the storage of each, until its old workdirs are gone
  Clock::time_point due_;
  Fd timer_;
};

}  // namespace cordon::confine
