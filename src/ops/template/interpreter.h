// Carries out the steps of E2B's template builder with those of Cordon's image builder.
#pragma once

#include "base/accounts.h"
#include "dockerfile/expansion.h"
#include "ops/build/step_runner.h"
#include "protocol/template_messages.h"

namespace cordon::ops {

class TemplateInterpreter {
 public:
  struct Uploads {
    std::string directory;
    uint64_t max_unpacked = 0;
  };

  TemplateInterpreter(const BuildRequest& request, const image::ImageStore::Draft& draft,
                      BuildCache& cache, Uploads uploads, const image::StoredImage& base);

  // For a base that is no template: drops its user and directory, and adds the account `user`.
  void adopt_image();
  // Returns whether the step had a layer in the cache, and so did no work.
  bool perform(const protocol::TemplateStep& step);
  void finish();

  // Empty if commands start in the user's home.
  [[nodiscard]] const std::string& workdir() const { return workdir_; }
  // The image as far as it is built. `build` makes its id differ from that of any other build.
  [[nodiscard]] image::ImageRecord record(const std::string& build) const;

 private:
  using Arguments = std::vector<std::string>;

  void apply(decltype(dockerfile::Step::action) action);
  [[nodiscard]] image::Stack files() const { return image::Stack(cache_.layers(layers_)); }
  [[nodiscard]] std::optional<Account> find_account(const std::string& user) const;
  [[nodiscard]] std::string directory_for(const std::string& user) const;
  [[nodiscard]] std::string expand(std::string_view text) const;
  void write_file(const std::string& path, std::string content);
  void add_account(const std::string& name);
  void keep_path_in_login_shells();
  void run_as_root(std::vector<std::string> command);

  void run(const Arguments& arguments);
  void copy(const protocol::TemplateStep& step);
  void set_variables(const Arguments& arguments);
  void set_user(const std::string& user);
  void set_workdir(const std::string& path);

  const BuildRequest& request_;
  const image::ImageStore::Draft& draft_;
  BuildCache& cache_;
  Uploads uploads_;
  LayerIds layers_;
  std::vector<BuiltStage> sources_;  // what the present step copies from
  StepRunner runner_;
  dockerfile::Variables variables_;
  std::string user_;
  std::string workdir_;
  bool has_worked_ = false;
};

}  // namespace cordon::ops
