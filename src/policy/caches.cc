#include "policy/caches.h"

#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "policy/tools.h"

namespace cordon::policy {

std::string parse_cache(std::string_view text) {
  std::vector<std::string> known;
  for (const Tool& tool : kTools) {
    if (tool.caches.empty()) continue;
    if (tool.name == lower_case(text)) return std::string(tool.name);
    known.emplace_back(tool.name);
  }
  fail("Cordon knows no cache of '{}'; it knows those of {}", text, join_strings(known, ", "));
}

}  // namespace cordon::policy
