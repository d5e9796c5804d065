// Builds the sandbox's mount tree inside the VM.
#pragma once

#include <set>

#include "backend/vm/init/file_relay.h"
#include "protocol/init_protocol.h"

namespace cordon::backend::vm {

inline constexpr const char* kGuestsProc = "/guests-proc";

class Tree {
 public:
  // Makes the mounts that every sandbox has before the snapshot is taken, as under emulation code
  // is slow the first time that a clone runs it.
  Tree();

  // Builds the tree, and makes it the root of every process with pivot_root.
  void build(const protocol::vm::Start& start);

  // Returns once the host has all that was written, even through a shared mapping.
  void flush() const;

 private:
  Fd mount_for(const protocol::vm::Step& step, const protocol::vm::Start& start);
  Fd open_parent(const protocol::vm::Step& step, Owner owner);

  Fd processes_;
  Fd devices_;
  Fd terminals_;
  Fd processors_;
  std::vector<Fd> spare_memory_ = std::vector<Fd>(3);
  FileRelay files_;
  std::set<protocol::vm::Step::Kind> written_shares_;
  Fd root_;
};

}  // namespace cordon::backend::vm
