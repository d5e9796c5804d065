#include "state/kept_image.h"

#include <set>

#include "base/path.h"
#include "state/logs.h"

namespace cordon::state {
namespace {

// In format 1, each layer has a symlink to images/roots/ID/root.
std::set<std::string> images_with_layers(const SandboxDirectory& directory) {
  std::set<std::string> ids;
  const Fd trees = try_open(directory.fd(), "trees", kOpenDirectory);
  for (const DirectoryEntry& entry :
       trees ? list_directory(trees) : std::vector<DirectoryEntry>()) {
    if (!entry.name.starts_with("image-")) continue;
    if (const auto source = try_read_link(trees, join(entry.name, "source")))
      ids.emplace(base_name(parent_of(*source)));
  }
  return ids;
}

}  // namespace

// Starting by id keeps the recorded name, because an administrator's ceiling lists images by name.
KeptImage image_after(const KeptImage& before, const plan::Plan& plan) {
  if (!plan.image) return {plan.remote ? plan.remote->image : ""};
  const std::string& name = plan.image->name;
  const bool is_by_id = before.id.starts_with(name.substr(0, name.rfind(':')));
  return before.id == plan.image->id && is_by_id ? before : KeptImage{name, plan.image->id};
}

KeptImage infer_kept_image(const SandboxDirectory& directory) {
  if (const std::optional<audit::LogEntry> start = read_last_run(directory).start) {
    const std::string id = start->text("image_id");
    return {start->text(id.empty() ? "far_image" : "image"), id};
  }
  // A fork's log has no start entry until the fork first runs.
  const std::set<std::string> ids = images_with_layers(directory);
  return ids.size() == 1 ? KeptImage{*ids.begin(), *ids.begin()} : KeptImage();
}

}  // namespace cordon::state
