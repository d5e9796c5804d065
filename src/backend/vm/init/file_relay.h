// Mounts the host's files with FUSE. A process of its own relays each connection to
// cordon-vm-files, over a virtio-serial port.
#pragma once

#include <map>

#include "protocol/init_protocol.h"
#include "sys/process.h"

namespace cordon::backend::vm {

class FileRelay {
 public:
  // Asks the host for nothing, so it can be part of the snapshot.
  FileRelay();

  // The root of the plan's tree, as cached for steps of this kind.
  [[nodiscard]] FdRef share(protocol::vm::Step::Kind kind) const { return roots_.at(kind); }

 private:
  std::map<protocol::vm::Step::Kind, Fd> roots_;
  Process process_;
};

}  // namespace cordon::backend::vm
