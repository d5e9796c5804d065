// The file tree inside the machine.
#pragma once

#include "backend/vm/orders.h"

namespace cordon::vm {

inline constexpr const char* kGuestsProc = "/guests-proc";

class Tree {
 public:
  // Makes the parts that every sandbox has.
  Tree();

  // Makes it the root of every process.
  void build(const Start& start);

 private:
  Fd mount_for(const Step& step, const Start& start);
  FdRef share(Step::Kind kind);
  Fd open_parent(const Step& step, Owner owner);

  Fd processes_;
  Fd devices_;
  Fd terminals_;
  Fd processors_;
  Fd cached_;
  Fd live_;
  Fd root_;
};

}  // namespace cordon::vm
