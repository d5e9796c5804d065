#include "runtime/image_facts.h"

#include "image/store.h"

namespace cordon::runtime {
namespace {

std::string read_in_image(FdRef root, const char* path) {
  const Fd file = try_open_in_root(root, path, O_RDONLY | O_NONBLOCK);
  return file && S_ISREG(stat_of(file).st_mode) ? read_all(file, 16 << 20) : "";
}

}  // namespace

plan::ImageFacts gather_image_facts(const policy::ImageName& name, const plan::Facts& facts,
                                    Fd& hold) {
  const image::ImageStore store(facts.place.state_directory.path);
  const image::StoredImage image = store.find(name);
  hold = store.hold(image);
  const Fd root = open_file(kCurrentDirectory, image.root, O_PATH);
  const auto has = [&](const char* path) {
    return static_cast<bool>(try_open_in_root(root, path, O_PATH));
  };
  return {.name = name.text(),
          .id = image.record.id,
          .root = resolve_path(image.root).path,
          .owner = owner_of(stat_of(root)),
          .environment = image.record.environment,
          .accounts = read_in_image(root, "etc/passwd"),
          .has_bash = has("bin/bash"),
          .has_apt = has("etc/apt/apt.conf.d"),
          .is_copied = try_stat(kCurrentDirectory,
                                plan::image_layer_of(facts.storage.directory, image.record.id) +
                                    plan::kImageCopySuffix)
                           .has_value()};
}

}  // namespace cordon::runtime
