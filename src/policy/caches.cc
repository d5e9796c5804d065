#include "policy/caches.h"

#include "base/error.h"

namespace cordon::policy {

std::string parse_cache(std::string_view text) { fail("Cordon knows no cache of '{}'", text); }

}  // namespace cordon::policy
