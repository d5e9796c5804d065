#include "runtime/image_facts.h"

#include <algorithm>

#include "image/store.h"
#include "plan/host/root_sources.h"

namespace cordon::runtime {
namespace {

std::string read_in_image(FdRef root, const char* path) {
  const Fd file = try_open_in_root(root, path, O_RDONLY | O_NONBLOCK);
  return file && S_ISREG(stat_of(file).st_mode) ? read_all(file, 16 << 20) : "";
}

// Adds where `path` leads in the image, if that is of the given type.
void add_in_image(FdRef root, const std::string& path, mode_t type,
                  std::vector<std::string>& found) {
  const Fd file = try_open_in_root(root, path, O_PATH);
  if (!file || (stat_of(file).st_mode & S_IFMT) != type) return;
  std::string real = join("/", relative_to(read_link(kCurrentDirectory, path_of(file)),
                                           read_link(kCurrentDirectory, path_of(root))));
  if (std::ranges::count(found, real) == 0) found.push_back(std::move(real));
}

std::vector<std::string> java_homes_in(FdRef root, const std::vector<std::string>& environment) {
  constexpr std::string_view kVariable = "JAVA_HOME=";
  std::vector<std::string> homes;
  for (const std::string& each : environment) {
    if (each.starts_with(kVariable)) homes.push_back(each.substr(kVariable.size()));
  }
  for (const char* parent : {"/usr/lib/jvm", "/usr/lib64/jvm"}) {
    const Fd directory = try_open_in_root(root, parent, kOpenDirectory);
    if (!directory) continue;
    for (const DirectoryEntry& entry : list_directory(directory))
      homes.push_back(join(parent, entry.name));
  }
  return homes;
}

plan::ImageTrust find_image_trust(FdRef root, const std::vector<std::string>& environment) {
  plan::ImageTrust trust;
  for (const char* path : plan::kSystemRoots) add_in_image(root, path, S_IFREG, trust.bundles);
  // openSUSE's OpenSSL reads no bundle by default.
  add_in_image(root, "/var/lib/ca-certificates/openssl", S_IFDIR, trust.hashed_directories);
  if (!trust.hashed_directories.empty())
    add_in_image(root, "/etc/ssl/certs", S_IFDIR, trust.hashed_directories);
  const bool has_link_on_the_way =
      !try_open_beneath(root, relative_to(plan::kSystemRoots.front(), "/"), O_PATH) &&
      errno != ENOENT;
  if (trust.bundles.empty() && !has_link_on_the_way)
    trust.bundles.emplace_back(plan::kSystemRoots.front());
  for (const std::string& home : java_homes_in(root, environment)) {
    for (const char* part : {"lib/security", "jre/lib/security"})
      add_in_image(root, join(home, part), S_IFDIR, trust.java_directories);
  }
  return trust;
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
                           .has_value(),
          .trust = find_image_trust(root, image.record.environment)};
}

}  // namespace cordon::runtime
