#include "runtime/image_choice.h"

#include "backend/registry.h"
#include "image/store.h"
#include "plan/fit.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "state/sandbox_directory.h"

namespace cordon::runtime {
namespace {

state::KeptImage image_of_sandbox(const RunRequest& request, const plan::Place& place) {
  if (request.separate || request.discarded) return {};
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  const policy::SandboxName name =
      request.name.value_or(policy::SandboxName::default_for(place.workspace.path));
  const auto directory = state ? state::SandboxDirectory::open(*state, name) : std::nullopt;
  if (!directory || directory->workspace() != place.workspace.path) return {};
  return directory->status().image.value();
}

// A local image and a remote engine's image of the same name may have nothing in common.
bool can_run(const state::KeptImage& image, const policy::Policy& policy,
             const plan::Place& place) {
  if (!policy.backend) return !image.id.empty();
  return plan::can_run_image(backend::backend_named(*policy.backend).variant(place).spec(),
                             !image.id.empty());
}

// Returns the image's name if the name still refers to that image, or else its id. Returns nullopt
// if the image has been removed.
std::optional<policy::ImageName> find_again(const state::KeptImage& image,
                                            const plan::Place& place) {
  if (image.id.empty()) return policy::ImageName(image.name);
  const image::ImageStore store(place.state_directory.path);
  for (const policy::ImageName& name :
       {policy::ImageName(image.name), policy::ImageName(image::short_image_id(image.id))}) {
    const std::optional<image::StoredImage> found = store.try_find(name);
    if (found && found->record.id == image.id) return name;
  }
  return std::nullopt;
}

}  // namespace

// The ceiling lists names as they were written, with or without the default tag.
bool ceiling_admits_image(const std::string& name, const policy::Policy& policy,
                          const plan::Place& place) {
  const plan::Ceiling ceiling(policy.ceiling, place);
  const std::string untagged = name.ends_with(":latest") ? name.substr(0, name.rfind(':')) : name;
  return ceiling.admits(policy::assignment_of("image", name)) ||
         ceiling.admits(policy::assignment_of("image", untagged));
}

void continue_on_kept_image(RunRequest& request, const ImageContinuation& how) {
  policy::Policy& policy = request.policy;
  if (policy.image && !how.is_restart) return;
  const plan::Place& place = request.place.value();
  const state::KeptImage kept = image_of_sandbox(request, place);
  if (kept.name.empty()) return;
  const bool is_runnable = can_run(kept, policy, place);
  const std::optional<policy::ImageName> found = find_again(kept, place);
  if (policy.image) {
    if (policy.image->text() == kept.name && is_runnable && found) policy.image = found;
    return;
  }

  const auto refuse = [&](std::string_view reason) {
    fail("the sandbox is on the image {}, which {}; name another with --image, or leave it with {}",
         kept.name, reason, how.option_to_leave);
  };
  if (!is_runnable)
    refuse(kept.id.empty() ? "only a remote engine can run" : "this backend cannot run");
  if (!ceiling_admits_image(kept.name, policy, place))
    refuse(fmt::format("{} forbids", plan::kCeilingFile));
  if (!found) refuse("has been removed");
  policy.image = found;
  if (how.is_restart) return;
  const bool has_moved = policy.image.value().text() != kept.name;
  policy.notices.push_back(
      fmt::format("continuing on the image {}{}; {} leaves it", kept.name,
                  has_moved ? fmt::format(" as it was ({})", image::short_image_id(kept.id)) : "",
                  how.option_to_leave));
}

}  // namespace cordon::runtime
