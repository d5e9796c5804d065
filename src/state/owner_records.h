// The owners in an upper layer have two forms. Runs with subordinate ids keep a list beside it. In
// runs with one id, an entry has its recorded owner, or else that of the image's entry at its path,
// or else its directory's. A start converts them to the form that its run needs.
#pragma once

#include <vector>

#include "image/stack.h"
#include "state/subordinate_ownership.h"

namespace cordon::state {

// In each function, `storage` holds "upper" and the list, and `stored` is the image beneath.

// The owners that differ from the image's, or for a new entry from root.
std::vector<Ownership> list_recorded_owners(FdRef storage, const image::Stack& stored);
// Writes the list, and removes the records.
void switch_to_list(FdRef storage, std::vector<Ownership> list);
// Records what the list has, and removes it. Does nothing if there is no list.
void switch_to_records(FdRef storage, const image::Stack& stored);

}  // namespace cordon::state
