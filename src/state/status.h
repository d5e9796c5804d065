// A sandbox's status between runs, as stored in its status file and its checkpoints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cordon::state {

// How long a sandbox is kept. The numeric values are stored on disk.
enum class Lifetime : uint8_t {
  lasting,        // the default sandbox, or one that the user named
  while_changed,  // named by Cordon; removed once it holds no work
  one_run,
};
constexpr Lifetime last_value(Lifetime /*any*/) { return Lifetime::one_run; }

// The image that a sandbox continues on when a start names none.
struct KeptImage {
  std::string name;  // empty: the host's programs
  std::string id;    // empty for an image that a remote engine pulls by its name
  bool operator==(const KeptImage&) const = default;
};

struct Status {
  Lifetime lifetime = Lifetime::lasting;
  std::string boot;                // the boot id when the sandbox was last used
  int64_t used = 0;                // the time of that use
  int64_t run_started = 0;         // not 0 while the manifests lack a run's changes
  int64_t settled = 0;             // when the manifests were last brought up to date
  uint64_t changes = 0;            // the result of count_listed
  std::string changes_hash;        // shows whether a run added to the changes
  bool suspect = false;            // the host went down before the changes were flushed
  std::optional<KeptImage> image;  // missing if the record does not say
};

// `status.image` must be set.
std::string encode_status(const Status& status);
// Ignores bytes after the record, which remain when a longer one is overwritten in place.
Status decode_status(std::string_view bytes);

}  // namespace cordon::state
