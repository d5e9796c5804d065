// The file tree inside the machine.
#pragma once

#include "backend/vm/orders.h"

namespace cordon::vm {

class Tree {
 public:
  // Makes the parts that every sandbox has, in the process namespace that /proc is to show.
  Tree();

  // Makes it the caller's root.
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
