// Describes nodes and directories to the VM's kernel.
#pragma once

#include <map>
#include <vector>

#include "backend/vm/files/nodes.h"

namespace cordon::backend::vm {

class Entries {
 public:
  Entries(Nodes& nodes, Caching caching) : nodes_(nodes), caching_(caching) {}

  // Each of these is the body of a reply. The first `entry` counts a lookup.
  std::string attributes(const Status& status);
  std::string entry(Node& parent, const std::string& name, const Status& status);
  std::string entry(const Node& node, const Status& status);
  std::string missing_entry(Node& parent, const std::string& name);
  std::string listing(Node& node, const fuse_read_in& request, bool has_entries);

 private:
  // By position. A position is a hash of the name, so it stays valid while others come and go.
  using Listing = std::map<uint64_t, DirectoryEntry>;

  const Listing& listing_of(Node& node, FdRef directory, bool is_rewound);
  fuse_attr describe(const Status& status);
  [[nodiscard]] uint64_t lifetime() const;

  Nodes& nodes_;
  Caching caching_;
  std::vector<uint64_t> devices_;
  std::map<uint64_t, Listing> listings_;  // of the nodes that are being listed
};

}  // namespace cordon::backend::vm
