#include "runtime/image_facts.h"

#include <algorithm>

#include "image/stack.h"
#include "plan/host/root_sources.h"
#include "state/image_changes.h"
#include "state/image_home.h"
#include "workspace/image_layer.h"

namespace cordon::runtime {
namespace {

// Adds where `path` leads in the image, if that is of the given type and new.
std::optional<image::StackEntry> add_in_image(const image::Stack& stack, const std::string& path,
                                              mode_t type, std::vector<std::string>& found) {
  std::optional<image::StackEntry> entry = stack.find(path);
  if (!entry || entry->type() != type || std::ranges::count(found, "/" + entry->path) > 0)
    return std::nullopt;
  found.push_back("/" + entry->path);
  return entry;
}

std::vector<std::string> java_homes_in(const image::Stack& stack,
                                       const std::vector<std::string>& environment) {
  constexpr std::string_view kVariable = "JAVA_HOME=";
  std::vector<std::string> homes;
  for (const std::string& each : environment) {
    if (each.starts_with(kVariable)) homes.push_back(each.substr(kVariable.size()));
  }
  for (const char* parent : {"/usr/lib/jvm", "/usr/lib64/jvm"}) {
    const std::optional<image::StackEntry> directory = stack.find(parent);
    if (!directory) continue;
    for (const image::StackEntry& entry : stack.directory(directory->path).list())
      homes.push_back(entry.path);
  }
  return homes;
}

bool has_link_on_the_way(const image::Stack& stack, std::string_view path) {
  for (; path != "/"; path = parent_of(path)) {
    const std::optional<image::StackEntry> entry = stack.find(path, image::FollowLast::no);
    if (entry && entry->type() != S_IFDIR) return true;
  }
  return false;
}

plan::ImageTrust find_image_trust(const image::Stack& stack,
                                  const std::vector<std::string>& environment) {
  plan::ImageTrust trust;
  for (const char* path : plan::kSystemRoots) {
    if (const auto bundle = add_in_image(stack, path, S_IFREG, trust.bundles))
      trust.bundle_files.push_back(stack.host_path(*bundle));
  }
  // openSUSE's OpenSSL reads no bundle by default.
  if (add_in_image(stack, "/var/lib/ca-certificates/openssl", S_IFDIR, trust.hashed_directories))
    add_in_image(stack, "/etc/ssl/certs", S_IFDIR, trust.hashed_directories);
  if (trust.bundles.empty() && !has_link_on_the_way(stack, plan::kSystemRoots.front()))
    trust.bundles.emplace_back(plan::kSystemRoots.front());
  for (const std::string& home : java_homes_in(stack, environment)) {
    for (const char* part : {"lib/security", "jre/lib/security"})
      add_in_image(stack, join(home, part), S_IFDIR, trust.java_directories);
  }
  return trust;
}

}  // namespace

plan::ImageFacts gather_image_facts(const policy::ImageName& name, const image::StoredImage& image,
                                    const plan::Facts& facts) {
  if (image.layers.empty()) fail("the image {} has no files", name.text());
  const std::string store = image::ImageStore(facts.place.state_directory.path).path();
  const std::string real_store = resolve_path(store).path;
  std::vector<image::Layer> layers = image.layers;
  for (image::Layer& layer : layers)
    layer.directory = rebase_path(layer.directory, store, real_store);
  const std::string changes = plan::image_layer_of(facts.storage.directory, image.record.id);
  const std::string copy = changes + plan::kImageCopySuffix;
  const bool is_copied =
      try_stat(kCurrentDirectory, join(copy, workspace::kCopiedMark)).has_value();
  image::Stack stored(layers);
  image::Stack view = state::open_changed_image(layers, changes);
  stored.remember_directories();
  view.remember_directories();
  const Json configuration = image.configuration();

  plan::ImageFacts result{
      .name = name.text(),
      .id = image.record.id,
      .store = real_store,
      .root = join(rebase_path(image.directory, store, real_store), image::kLayerFiles),
      .owner = owner_of(stored.find("/").value().status),
      .environment = image.record.environment,
      .user = configuration["config"].text("User", ""),
      .workdir = configuration["config"].text("WorkingDir", ""),
      .accounts = view.read("etc/passwd").value_or(""),
      .groups = view.read("etc/group").value_or(""),
      .has_bash = view.find("bin/bash").has_value(),
      .has_apt = stored.find("etc/apt/apt.conf.d").has_value(),
      .is_changed = is_copied || state::has_image_changes(changes, layers),
      .trust = find_image_trust(stored, image.record.environment)};
  for (const image::Layer& layer : layers)
    result.layers.push_back({layer.directory, layer.files(), layer.has_attributes()});
  return result;
}

}  // namespace cordon::runtime
