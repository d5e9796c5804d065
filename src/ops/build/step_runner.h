// Carries out a recipe's steps, or takes their layers from the cache.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "dockerfile/recipe.h"
#include "ops/build.h"
#include "ops/build/cache.h"
#include "ops/build/child_run.h"
#include "ops/build/context.h"
#include "ops/build/selection.h"
#include "ops/build_step.h"

namespace cordon::ops {

struct BuiltStage {
  std::string name;
  LayerIds layers;
};

class StepRunner {
 public:
  // `context` is null if the build has none. `stages` are those that are finished.
  StepRunner(const BuildRequest& request, const image::ImageStore::Draft& draft, BuildCache& cache,
             BuildContext* context, const std::vector<BuiltStage>& stages);

  // Adds the step's layers, if it has any, to `layers`. Calls `on_miss`, perhaps several times,
  // before it does any work that the cache could have spared.
  void perform(const dockerfile::Step& step, LayerIds& layers, std::function<void()> on_miss);

 private:
  using LayerMaker = std::function<void(const image::Layer& layer)>;

  // In step_runner.cc: what all steps share, and COPY.
  void check_deadline() const;
  std::string make_layer(const LayerMaker& make);
  std::string layer_of_files(const LayerIds& below, const std::string& description,
                             std::span<const Selection> selections,
                             const std::function<std::vector<Selection>()>& select_again,
                             const LayerMaker& make);
  void make_directory(const dockerfile::MakeDirectory& step, LayerIds& layers);
  const SourceTree& tree_of(std::optional<size_t> stage, std::optional<StageTree>& owned) const;
  std::unique_ptr<SingleFile> single_file_of(const dockerfile::Copy::Source& source);
  void copy(const dockerfile::Copy& step, LayerIds& layers);
  Fd download(const dockerfile::UrlSource& source);

  // In run_instruction.cc.
  [[nodiscard]] policy::Policy policy_for_now() const;
  ChildRunOutput child_output();
  void check_result(const ChildRunResult& result, std::string_view subject) const;
  std::string snapshot_of(const dockerfile::Mount& mount);
  [[nodiscard]] BuildStep sandbox_for(const dockerfile::Run& step, const LayerIds& layers) const;
  ChildRunResult run_with_mounts(const dockerfile::Run& step, const LayerIds& layers,
                                 const LayerIds& snapshots, const image::Layer& layer);
  void run(const dockerfile::Run& step, LayerIds& layers);

  const BuildRequest& request_;
  const image::ImageStore::Draft& draft_;
  BuildCache& cache_;
  BuildContext* context_;
  const std::vector<BuiltStage>& stages_;
  std::function<void()> on_miss_;
  std::optional<Clock::time_point> deadline_;
  uint64_t bytes_left_;
  std::set<std::string> notices_;
};

}  // namespace cordon::ops
