// How a sandbox was left, as its status file and its checkpoints record it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// How long a sandbox is kept. The numbers are stored.
enum class Lifetime : uint8_t {
  lasting,        // the default one, or one that the user named
  while_changed,  // one that Cordon named; it goes when it holds no change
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
  std::string boot;                // the boot in which it was last used
  int64_t used = 0;                // when
  int64_t run_started = 0;         // not 0 while the baseline lacks a run's changes
  int64_t settled = 0;             // when the baseline was last brought up to date
  uint64_t changes = 0;            // how many a list would show
  std::string changes_hash;        // tells whether a run added to them
  bool review_at_start = false;    // it holds copies that the host may have left behind
  bool suspect = false;            // the machine went down before the changes were flushed
  std::optional<KeptImage> image;  // missing if the record does not say
};

// `status.image` must be set.
std::string encode_status(const Status& status);
// Ignores bytes after the record, which remain when a longer one is overwritten in place.
Status decode_status(std::string_view bytes);

}  // namespace cordon
