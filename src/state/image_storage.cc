#include "state/image_storage.h"

#include <unistd.h>

#include "base/error.h"
#include "plan/host/facts.h"
#include "state/image_changes.h"
#include "state/image_copy.h"
#include "state/owned_layers.h"
#include "state/owner_records.h"
#include "workspace/image_layer.h"
#include "workspace/layers.h"

namespace cordon::state {

void prepare_image_storage(const plan::Plan& plan) {
  const plan::ImagePlan& image = plan.image.value();
  const std::vector<image::Layer> layers = layers_of(image);
  if (image.storage.empty()) return prepare_shared_copy(layers, image.root);
  note_placed_entries(image.changes, plan);
  if (!plan.subordinate_ids &&
      try_stat(kCurrentDirectory, join(image.changes, workspace::kOwnersFile)))
    switch_to_records(open_file(kCurrentDirectory, image.changes, O_PATH), image::Stack(layers));
  if (image.is_copy) return prepare_writable_copy(layers, image.changes, plan.outside);
  leave_writable_copy(layers, image.changes);
  workspace::prepare_upper_layer(image.storage, layers.back().files(), plan.outside);
  const Fd storage = open_file(kCurrentDirectory, image.storage, kOpenDirectory);
  workspace::renew_workdir(storage);
  workspace::remove_old_workdir(storage);
  prepare_owned_layers(plan);
}

}  // namespace cordon::state
