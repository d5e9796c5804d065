#include "ops/template/base_image.h"

#include <algorithm>

#include "ops/build/bases.h"
#include "ops/images.h"
#include "policy/image_pattern.h"

namespace cordon::ops {
namespace {

// What the SDKs send for a template that names no base.
constexpr const char* kDefaultTemplateBase = "docker.io/e2bdev/base:latest";

image::StoredImage obtain_named_base(const protocol::fork_request::BuildTemplate::Base& base,
                                     const image::ImageStore& store, const BuildRequest& build) {
  const policy::Policy& policy = build.policy;
  const policy::ImageName name(base.image);
  const std::string full = policy::full_image_name(name);
  bool is_allowed = false;
  bool is_shared = false;
  for (const policy::ImagePattern& pattern : policy::build_bases_of(policy)) {
    is_allowed |= pattern.matches(name);
    is_shared |= pattern.matches(name) && pattern.is_exact();
  }
  if (policy.image && (policy::full_image_name(*policy.image) == full ||
                       (!is_allowed && full == kDefaultTemplateBase))) {
    build.notify("starting from the image of the server's template base");
    return store.find(*policy.image);
  }
  if (!is_allowed)
    fail("the server allows no build from {0}; its operator can add --build-from {0}", base.image);
  check_ceiling_admits(name.text(), build);
  if (auto stored = is_shared ? find_by_any_spelling(store, name.text()) : std::nullopt)
    return std::move(*stored);

  const policy::ImageName kept = template_image_name(base.kept_as);
  if (auto pulled = build.pulls_always ? std::nullopt : store.try_find(kept))
    return std::move(*pulled);
  check_may_pull(policy, full);
  build.notify("pulling " + full);
  return pull_for_client(policy::ImageName(without_pinned_tag(full)), kept, base.login,
                         policy.limits.disk.value());
}

}  // namespace

policy::ImageName template_image_name(const std::string& image) {
  return policy::ImageName(protocol::kTemplateImagePrefix + image);
}

image::StoredImage obtain_template_base(const protocol::fork_request::BuildTemplate::Base& base,
                                        const image::ImageStore& store, const BuildRequest& build) {
  if (!base.image.empty()) return obtain_named_base(base, store, build);
  if (!base.parent.empty()) return store.find(template_image_name(base.parent));
  if (!build.policy.image) {
    fail(
        "that template runs the host's programs, so it takes no steps; start from an image, or "
        "have the server's operator add --image");
  }
  return store.find(*build.policy.image);
}

}  // namespace cordon::ops
