// `cordon image commit`.
#include "base/text.h"
#include "ops/images.h"
#include "ops/sandbox.h"
#include "state/image_changes.h"
#include "state/image_copy.h"
#include "state/subordinate_ownership.h"

namespace cordon::ops {

image::StoredImage Sandbox::commit_image(const policy::ImageName& name) {
  const Release release(*this);
  claim_or_hold();
  open_own_files();
  const state::KeptImage kept = directory_.status().image.value();
  if (kept.name.empty())
    fail("{} runs the host's programs; only a sandbox with an --image can become one",
         this->name());
  if (kept.id.empty())
    fail("{} is on an image of a remote engine, whose files are not here", this->name());
  const image::ImageStore store(state_.path());
  std::optional<image::ImageStore::Draft> draft(std::in_place, store.path());
  const std::optional<image::StoredImage> base = store.read(kept.id);
  if (!base) fail("the sandbox's image {} has been removed", kept.name);

  const std::string storage = plan::image_layer_of(directory_.path(), kept.id);
  const image::Layer layer = draft->new_layer();
  if (hold_) hold_->pause();
  state::fold_writable_copy(base->layers, storage);
  state::freeze_image_changes(storage, base->layers, layer,
                              {.owners = state::find_owners(directory_.fd(), storage)});
  if (hold_) hold_->finish();

  std::vector<image::Layer> layers = base->layers;
  layers.push_back(layer);
  Json configuration = base->configuration();
  configuration.member("history").push_back({{"created_by", "cordon image commit"}});
  image::StoredImage image =
      store_image(state_, *draft, image::make_record(layers, configuration), name);
  draft.reset();
  store.sweep_layers();
  note(audit::LogEntry("commit").add("image", name.text()).add("image_id", image.record.id));
  return image;
}

}  // namespace cordon::ops
