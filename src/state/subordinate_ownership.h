// File ownership for runs with subordinate ids. During such a run the sandbox's files may belong to
// those ids, out of the caller's reach. Between runs they all belong to the workload's id again,
// and a list records their owners in the image layer.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/codec.h"
#include "plan/plan.h"
#include "state/image_changes.h"
#include "sys/fd.h"

namespace cordon::state {

// Exists in the sandbox's directory while its files may belong to subordinate ids.
inline constexpr const char* kSubordinateIdsFile = "loan";
// What that file is renamed to afterwards.
inline constexpr const char* kLastSubordinateIdsFile = "last-loan";

// The ids are those inside the sandbox, so that a list of these is valid for any subordinate range.
struct Ownership {
  std::string path;
  uint32_t uid = 0;
  uint32_t gid = 0;
  AddedIn<2, uint32_t> set_id_bits;  // a chown clears them
  static auto fields(auto& self) {
    return std::tie(self.path, self.uid, self.gid, self.set_id_bits);
  }
};

// Directories in the sandbox's "trees" whose names start so have an "upper" and a list of owners,
// like the image layer.
inline constexpr std::string_view kCachePrefix = "cache-";

// `layer` is the directory of an image layer or a cache.
void write_owners(FdRef layer, std::vector<Ownership> list);
// Unset if `layer`, a path from `directory`, has no list.
OwnerLookup find_listed_owners(FdRef directory, const std::string& layer);

// Runs `body` in this process's memory, with every capability over those ids.
void run_with_subordinate_ids(const SubordinateIds& ids, Owner workload,
                              const std::function<void()>& body);

// In each function below, `sandbox` is the sandbox's directory.

// Call before a run with subordinate ids. Restores the recorded owners of the image layer's files.
// The caller must hold the sandbox's lock.
void restore_subordinate_owners(FdRef sandbox, const plan::Plan& plan);

// Call after such a run, even a killed one. Records the owners, and gives the files back to the
// workload's id. Does nothing if there was no such run. The caller must hold the sandbox's lock.
void reclaim_subordinate_files(FdRef sandbox);

// These two give a stopped sandbox's files their owners again, until `reclaim_subordinate_files`:
// with the ids of its last run, or with those that `holder` has a record of. Both do nothing
// without such ids.
void lend_files_as_last_time(FdRef sandbox);
void lend_files_as_in(FdRef sandbox, FdRef holder);

// Call before files of a running sandbox are copied to `holder` with their owners. Does nothing
// without subordinate ids, like the next.
void copy_subordinate_record(FdRef sandbox, FdRef holder);
// For a checkpoint of a running sandbox: records the owners of the image layer's files in `copy`,
// and gives all of its files to the workload's id.
void reclaim_copied_files(FdRef sandbox, FdRef copy);
// The ids that the files in `holder` may belong to, and the workload's own.
std::optional<std::pair<SubordinateIds, Owner>> find_lent_ids(FdRef holder);
// Runs `body` with every capability over those ids, if there are any.
void run_with_ids_of(FdRef holder, const std::function<void()>& body);

// The true owners in the image layer at `storage`. Unset if it has had no such run. While one goes
// on, the caller must have entered its namespace.
OwnerLookup find_owners(FdRef sandbox, const std::string& storage);

// Lets this process read a live sandbox's files, by permanently entering a user namespace that maps
// the subordinate ids.
void enter_subordinate_namespace(FdRef sandbox);

}  // namespace cordon::state
