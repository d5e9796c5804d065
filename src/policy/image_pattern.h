// The images that a server's clients may build templates from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon::policy {

inline constexpr std::string_view kDockerHub = "docker.io";

// By Docker's rule, the first component is a host only if it looks like one.
std::string_view registry_of(std::string_view name);

// The name with its registry, so that debian:12 gives docker.io/library/debian:12.
std::string full_image_name(const ImageName& name);

// An image's name in which `*` stands for any text, slashes included. The registry has no `*`, and
// the bare `*` stands for Docker Hub's official images.
class ImagePattern {
 public:
  explicit ImagePattern(std::string_view text);

  [[nodiscard]] bool matches(const ImageName& name) const;
  // Whether it is one image's name.
  [[nodiscard]] bool is_exact() const { return text_.find('*') == std::string::npos; }

 private:
  std::string text_;
};

// The values of the policy's `build-from`.
std::vector<ImagePattern> build_bases_of(const Policy& policy);

}  // namespace cordon::policy
