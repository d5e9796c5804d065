// Immutable bytes that are cheap to copy, such as a part of a mapped file.
#pragma once

#include <memory>
#include <string_view>

namespace cordon {
inline namespace base {

struct SharedText {
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // keeps `bytes` valid
};

}  // namespace base
}  // namespace cordon
