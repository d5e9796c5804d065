#include "ops/build/bases.h"

#include <algorithm>

#include "base/text.h"
#include "ops/images.h"
#include "plan/layers/ceiling.h"
#include "policy/access.h"
#include "runtime/image_choice.h"

namespace cordon::ops {
namespace {

constexpr std::string_view kDockerHub = "docker.io";

// By Docker's rule, the first component is a host only if it looks like one.
std::string_view registry_of(std::string_view name) {
  const size_t slash = name.find('/');
  const std::string_view first = name.substr(0, slash);
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string_view::npos;
  return slash != std::string_view::npos && is_host ? first : kDockerHub;
}

// With a digest, a registry ignores the tag, and skopeo refuses to have both.
std::string without_pinned_tag(const std::string& name) {
  const size_t at = name.find('@');
  const size_t colon = name.find(':', name.rfind('/') + 1);
  return at != std::string::npos && colon < at ? name.substr(0, colon) + name.substr(at) : name;
}

// debian:12, library/debian:12 and docker.io/library/debian:12 are one image.
std::vector<std::string> spellings_of(const std::string& name) {
  std::vector<std::string> names = {name, without_pinned_tag(name)};
  if (registry_of(name) != kDockerHub) return names;
  std::string bare = names.back();
  for (const std::string_view prefix : {"docker.io/", "library/"}) {
    if (bare.starts_with(prefix)) bare.erase(0, prefix.size());
  }
  names.insert(names.end(), {bare, "docker.io/" + bare});
  if (bare.find('/') == std::string::npos)
    names.insert(names.end(), {"library/" + bare, "docker.io/library/" + bare});
  return names;
}

}  // namespace

std::optional<image::StoredImage> BaseImages::find(const std::string& name) const {
  for (const std::string& spelling : spellings_of(name)) {
    if (auto found = store_.try_find(policy::ImageName(spelling))) return found;
  }
  return std::nullopt;
}

void check_may_pull(const policy::Policy& policy, const std::string& name) {
  const std::string_view registry = registry_of(name);
  const std::optional<policy::Destination> to = policy::parse_destination(registry, 443);
  if (!to) fail("cannot pull {}: {} is no host", name, registry);
  const policy::NetworkAccess access{.deny = policy.network.deny.rules};
  if (access.deciding_rule(*to, std::nullopt) != nullptr)
    fail("cannot pull {}: the policy denies {}", name, registry);
}

void BaseImages::keep(const std::string& name, image::StoredImage image) {
  const std::string architecture = image.configuration().text("architecture", "");
  if (!architecture.empty() && architecture != image::kArchitecture)
    fail("the image {} is for {}, and this machine is {}", name, architecture,
         image::kArchitecture);
  holds_.push_back(store_.hold(image));
  images_.emplace(name, std::move(image));
}

void BaseImages::obtain(const std::vector<std::string>& names) {
  std::vector<std::string> wanted;
  for (const std::string& name : names) {
    if (images_.contains(name)) continue;
    if (!runtime::ceiling_admits_image(name, request_.policy, request_.place))
      fail("{} forbids the image {}", plan::kCeilingFile, name);
    if (auto found = request_.pulls_always ? std::nullopt : find(name)) {
      keep(name, std::move(*found));
    } else {
      check_may_pull(request_.policy, name);
      wanted.push_back(name);
    }
  }
  if (wanted.empty()) return;
  if (!request_.pulls_always && !(request_.confirm_pull && request_.confirm_pull(wanted))) {
    fail("the build needs {}, and pulls nothing unasked; add --yes, or run `cordon image pull {}`",
         first_few(wanted, 10), without_pinned_tag(wanted.front()));
  }
  for (const std::string& name : wanted) {
    request_.notify("pulling " + name);
    keep(name, pull_image(policy::ImageName(without_pinned_tag(name)), {}, request_.shows_pulls));
  }
}

const image::StoredImage& BaseImages::get(const std::string& name) {
  obtain({name});
  return images_.at(name);
}

}  // namespace cordon::ops
