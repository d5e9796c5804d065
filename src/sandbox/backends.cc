#include "sandbox/backends.h"

#include "backend/namespace/namespace_backend.h"
#include "sys/error.h"
#include "sys/text.h"

namespace cordon {

const Backend& backend_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Backend* backend : {&namespace_backend()}) {
    if (names.emplace_back(backend->guarantees().backend) == name) return *backend;
  }
  fail("there is no backend '{}'; this Cordon has: {}", name, join_words(names, ", "));
}

}  // namespace cordon
