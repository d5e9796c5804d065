#include "ops/build/bases.h"

#include <algorithm>

#include "base/text.h"
#include "ops/images.h"
#include "plan/layers/ceiling.h"
#include "policy/access.h"
#include "policy/image_pattern.h"
#include "runtime/image_choice.h"

namespace cordon::ops {
namespace {

// debian:12, library/debian:12 and docker.io/library/debian:12 are one image.
std::vector<std::string> spellings_of(const std::string& name) {
  std::vector<std::string> names = {name, without_pinned_tag(name)};
  if (policy::registry_of(name) != policy::kDockerHub) return names;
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

std::string without_pinned_tag(const std::string& name) {
  const size_t at = name.find('@');
  const size_t colon = name.find(':', name.rfind('/') + 1);
  return at != std::string::npos && colon < at ? name.substr(0, colon) + name.substr(at) : name;
}

std::optional<image::StoredImage> find_by_any_spelling(const image::ImageStore& store,
                                                       const std::string& name) {
  for (const std::string& spelling : spellings_of(name)) {
    if (auto found = store.try_find(policy::ImageName(spelling))) return found;
  }
  return std::nullopt;
}

void check_may_pull(const policy::Policy& policy, const std::string& name) {
  const std::string_view registry = policy::registry_of(name);
  const std::optional<policy::Destination> to = policy::parse_destination(registry, 443);
  if (!to) fail("cannot pull {}: {} is no host", name, registry);
  const policy::NetworkAccess access{.deny = policy.network.deny.rules};
  if (access.deciding_rule(*to, std::nullopt) != nullptr)
    fail("cannot pull {}: the policy denies {}", name, registry);
}

void check_ceiling_admits(const std::string& name, const BuildRequest& request) {
  if (!runtime::ceiling_admits_image(name, request.policy, request.place))
    fail("{} forbids the image {}", plan::kCeilingFile, name);
}

void check_architecture(const image::StoredImage& image, const std::string& name) {
  const std::string architecture = image.configuration().text("architecture", "");
  if (!architecture.empty() && architecture != image::kArchitecture)
    fail("the image {} is for {}, and this machine is {}", name, architecture,
         image::kArchitecture);
}

void BaseImages::keep(const std::string& name, image::StoredImage image) {
  check_architecture(image, name);
  holds_.push_back(store_.hold(image));
  images_.emplace(name, std::move(image));
}

void BaseImages::obtain(const std::vector<std::string>& names) {
  std::vector<std::string> wanted;
  for (const std::string& name : names) {
    if (images_.contains(name)) continue;
    check_ceiling_admits(name, request_);
    if (auto found = request_.pulls_always ? std::nullopt : find_by_any_spelling(store_, name)) {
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
