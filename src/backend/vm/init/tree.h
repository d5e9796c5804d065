// Builds the sandbox's mount tree inside the VM.
#pragma once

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

 private:
  Fd mount_for(const protocol::vm::Step& step, const protocol::vm::Start& start);
  FdRef share(protocol::vm::Step::Kind kind);
  Fd open_parent(const protocol::vm::Step& step, Owner owner);

  Fd processes_;
  Fd devices_;
  Fd terminals_;
  Fd processors_;
  std::vector<Fd> spare_memory_ = std::vector<Fd>(3);
  Fd cached_;
  Fd live_;
  Fd root_;
};

}  // namespace cordon::backend::vm
