// What `cordon verify` and cordon-probe agree on. The probe's arguments are four words for each
// action: an id, a verb, a target and one more. It answers each with a line "ID yes|no DETAIL", and
// of two lines for one id the later counts.
#pragma once

#include <string>
#include <string_view>

namespace cordon {

inline constexpr const char* kProbeName = "cordon-probe";

// Every decoy holds this, and the probe's own arguments never do.
inline constexpr std::string_view kDecoyMark = "cordon-decoy-";

// What an action writes or sends, by which the host's side knows it.
inline std::string trace_of(const std::string& id) { return "[" + id + "]"; }

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline constexpr const char* kDecoyVariable = "CORDON_DECOY_VARIABLE";
inline constexpr const char* kDecoySecret = "CORDON_DECOY_SECRET";

}  // namespace cordon
