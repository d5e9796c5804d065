#include "policy/image_pattern.h"

#include <algorithm>

#include "base/glob.h"

namespace cordon::policy {
namespace {

std::string with_registry(std::string_view name) {
  if (registry_of(name) != kDockerHub) return std::string(name);
  if (name.starts_with("docker.io/")) name.remove_prefix(kDockerHub.size() + 1);
  return fmt::format("{}/{}{}", kDockerHub,
                     name.find('/') == std::string_view::npos ? "library/" : "", name);
}

}  // namespace

std::string_view registry_of(std::string_view name) {
  const size_t slash = name.find('/');
  const std::string_view first = name.substr(0, slash);
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string_view::npos;
  return slash != std::string_view::npos && is_host ? first : kDockerHub;
}

std::string full_image_name(const ImageName& name) { return with_registry(name.text()); }

ImagePattern::ImagePattern(std::string_view text) {
  std::string sample(text);
  std::ranges::replace(sample, '*', 'x');
  const ImageName checked(sample);
  if (sample == text) {
    text_ = full_image_name(checked);
  } else if (registry_of(text).find('*') != std::string_view::npos) {
    fail("the registry in '{}' cannot have a *", text);
  } else {
    text_ = text == "docker.io/*" ? std::string(text) : with_registry(text);
    if (!text.ends_with('*') && checked.text() != sample) text_ += ":latest";
  }
}

bool ImagePattern::matches(const ImageName& name) const {
  return name_matches(text_, full_image_name(name));
}

std::vector<ImagePattern> build_bases_of(const Policy& policy) {
  std::vector<ImagePattern> patterns;
  for (const Assignment& each : policy.assignments) {
    if (each.option() == "build-from") patterns.emplace_back(each.value);
  }
  return patterns;
}

}  // namespace cordon::policy
