// Finds the images that a Dockerfile names, and pulls those that the user agrees to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "image/store.h"
#include "ops/build.h"

namespace cordon::ops {

// Throws if the policy denies the registry in the image's name.
void check_may_pull(const policy::Policy& policy, const std::string& name);
void check_ceiling_admits(const std::string& name, const BuildRequest& request);
void check_architecture(const image::StoredImage& image, const std::string& name);

// With a digest, a registry ignores the tag, and skopeo refuses to have both.
std::string without_pinned_tag(const std::string& name);
std::optional<image::StoredImage> find_by_any_spelling(const image::ImageStore& store,
                                                       const std::string& name);

class BaseImages {
 public:
  BaseImages(const image::ImageStore& store, const BuildRequest& request)
      : store_(store), request_(request) {}

  // Asks once for all that must be pulled. Each is then safe from removal while this object lives.
  void obtain(const std::vector<std::string>& names);
  const image::StoredImage& get(const std::string& name);

 private:
  void keep(const std::string& name, image::StoredImage image);

  const image::ImageStore& store_;
  const BuildRequest& request_;
  std::map<std::string, image::StoredImage> images_;
  std::vector<Fd> holds_;
};

}  // namespace cordon::ops
