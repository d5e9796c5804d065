#include "ops/build.h"

#include <span>

#include "base/text.h"
#include "base/wall_clock.h"
#include "dockerfile/recipe.h"
#include "ops/build/bases.h"
#include "ops/build/step_runner.h"
#include "ops/images.h"
#include "plan/host/policy_files.h"
#include "state/state_directory.h"

namespace cordon::ops {
namespace {

struct DockerfileSource {
  std::string name;  // for messages
  std::string text;
  std::string path;  // empty if the text came from elsewhere
};

// Returns nullopt if there is nothing at `path`. An error's message may quote the file, so a
// symlink must not lead from a project to a file of the user's.
std::optional<std::string> read_build_file(const std::string& path, const std::string& context,
                                           const plan::Place& place) {
  const ResolvedPath file = resolve_path(path);
  if (file.error == ENOENT && file.links.empty()) return std::nullopt;
  plan::check_no_symlink_escape(base_name(path), file, place);
  for (const Link& link : file.links) {
    if (!context.empty() && is_within(link.path, context) && !is_within(file.path, context) &&
        !is_within(file.path, place.workspace.path))
      fail("the link {} leads out of the context", link.path);
  }
  if (file.error == ENOENT) return std::nullopt;
  if (!file.exists()) fail("cannot read {}: {}", path, describe_errno(file.error));
  if (!S_ISREG(file.status.st_mode)) fail("{} is not a regular file", path);
  if (static_cast<size_t>(file.status.st_size) > dockerfile::kMaxDockerfileBytes)
    fail("{} is larger than 1 MiB", path);
  return read_all(open_without_links(file.path, O_RDONLY | O_NONBLOCK),
                  dockerfile::kMaxDockerfileBytes);
}

DockerfileSource read_dockerfile(const BuildRequest& request, const std::string& context) {
  const plan::Place& place = request.place;
  if (request.dockerfile_text)
    return {request.dockerfile.empty() ? "Dockerfile" : request.dockerfile,
            *request.dockerfile_text};
  if (!request.dockerfile.empty()) {
    const std::string path =
        plan::absolute_path(request.dockerfile, place.current_directory, place.caller.home.path);
    std::optional<std::string> text = read_build_file(path, context, place);
    if (!text) fail("there is no file {}", request.dockerfile);
    return {request.dockerfile, std::move(*text), path};
  }
  for (const char* name : {"Dockerfile", "Containerfile"}) {
    const std::string path = join(context, name);
    if (auto text = context.empty() ? std::nullopt : read_build_file(path, context, place))
      return {request.context == "." ? name : join(request.context, name), std::move(*text), path};
  }
  fail("there is no Dockerfile in {}; name one with -f", request.context);
}

// A repository's symlink would otherwise bring a hidden file's lines into an image or a message.
void check_leads_to_nothing_hidden(const DockerfileSource& source, const BuildRequest& request) {
  const ResolvedPath file = source.path.empty() ? ResolvedPath() : resolve_path(source.path);
  if (file.links.empty()) return;
  const plan::Place& place = request.place;
  if (is_within_any(file.path,
                    plan::find_withheld(request.policy, place.workspace.path, place).paths))
    fail("{} is a link to {}, which is hidden", source.path, file.path);
}

dockerfile::IgnoreRules read_ignore_rules(const DockerfileSource& source,
                                          const std::string& context, const plan::Place& place) {
  std::vector<std::string> paths = {join(context, ".dockerignore"),
                                    join(context, ".containerignore")};
  if (!source.path.empty()) paths.insert(paths.begin(), source.path + ".dockerignore");
  for (const std::string& path : paths) {
    const std::optional<std::string> text = read_build_file(path, context, place);
    if (!text) continue;
    try {
      return dockerfile::IgnoreRules::parse_file(*text);
    } catch (const Error& error) {
      fail("{}: {}", path, error.what());
    }
  }
  return {};
}

dockerfile::Recipe prepare_recipe(const BuildRequest& request, const dockerfile::Dockerfile& file,
                                  BaseImages& bases) {
  dockerfile::RecipeOptions options{.arguments = request.arguments,
                                    .target = request.target,
                                    .architecture = image::kArchitecture};
  for (const policy::SecretUse& secret : request.policy.network.secrets)
    options.secrets.push_back(secret.name);
  options.configuration_of = [&](const std::string& name) {
    return name.empty() ? image::blank_configuration() : bases.get(name).configuration();
  };
  bases.obtain(dockerfile::images_needed(file, options));
  return dockerfile::make_recipe(file, options);
}

class ImageBuilder {
 public:
  ImageBuilder(const BuildRequest& request, std::string file, const dockerfile::Recipe& recipe,
               const image::ImageStore::Draft& draft, BuildCache& cache, BuildContext* context)
      : request_(request),
        file_(std::move(file)),
        recipe_(recipe),
        cache_(cache),
        context_(context),
        runner_(request, draft, cache, context, built_) {
    for (const dockerfile::Stage& stage : recipe.stages) total_ += stage.steps.size();
  }

  void build_stages(BaseImages& bases) {
    for (const dockerfile::Stage& stage : recipe_.stages) {
      LayerIds layers = stage.parent ? built_.at(*stage.parent).layers : LayerIds();
      if (!stage.image.empty()) {
        for (const image::Layer& layer : bases.get(stage.image).layers)
          layers.push_back(cache_.add(layer));
      }
      history_.push_back(stage.parent ? Json::List(history_.at(*stage.parent)) : Json::List());
      for (const dockerfile::Step& step : stage.steps) build_step(stage, step, layers);
      built_.push_back({stage.name.empty() ? "scratch" : stage.name, std::move(layers)});
    }
  }

  [[nodiscard]] image::ImageRecord record() const {
    Json configuration = recipe_.stages.back().configuration;
    for (const auto& [name, value] : request_.labels)
      configuration.member("config").member("Labels").set(name, value);
    for (const Json& entry : history_.back()) {
      configuration.member("history").push_back(entry);
      configuration.set("created", entry["created"]);
    }
    return image::make_record(cache_.layers(built_.back().layers), configuration);
  }

  std::vector<BuildStepReport> reports;

 private:
  void build_step(const dockerfile::Stage& stage, const dockerfile::Step& step, LayerIds& layers) {
    const Clock::time_point start = Clock::now();
    const size_t count_before = layers.size();
    BuildStepReport report{stage.name, step.line, step.text, reports.size() + 1, total_, true};
    try {
      runner_.perform(step, layers, [&] {
        if (std::exchange(report.is_cached, false)) request_.on_step(report);
        announce_screening();
      });
    } catch (const StepFailure& failure) {
      throw StepFailure(fmt::format("{}:{}: {}", file_, step.line, failure.what()),
                        failure.exit_code);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", file_, step.line, error.what()), error.code());
    }
    if (report.is_cached) {
      // A step that has nothing to do, such as most WORKDIRs, counts as the one before it does.
      if (layers.size() == count_before)
        report.is_cached = reports.empty() ? request_.uses_cache : reports.back().is_cached;
      request_.on_step(report);
    }
    announce_screening();
    // A layer's time stands for the image's, so that a build from the cache gives the same image.
    for (const std::string& layer : std::span(layers).subspan(count_before))
      history_.back().push_back(
          {{"created", utc_text(cache_.time_of(layer))}, {"created_by", step.text}});
    cache_.save_if_worthwhile();
    report.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    reports.push_back(std::move(report));
  }

  void announce_screening() {
    if (const std::string line = context_ != nullptr ? context_->take_notice() : ""; !line.empty())
      request_.notify(line);
  }

  const BuildRequest& request_;
  std::string file_;
  const dockerfile::Recipe& recipe_;
  BuildCache& cache_;
  BuildContext* context_;
  std::vector<BuiltStage> built_;
  std::vector<Json::List> history_;  // of each stage, without its image's
  StepRunner runner_;
  size_t total_ = 0;
};

BuildResult build_in_store(const BuildRequest& request, const dockerfile::Dockerfile& file,
                           BuildContext* context, const state::StateDirectory& state) {
  const image::ImageStore store(state.path());
  std::optional<BaseImages> bases(std::in_place, store, request);
  const dockerfile::Recipe recipe = prepare_recipe(request, file, *bases);
  for (const std::string& notice : recipe.notices) request.notify(notice);

  // A stack has a descriptor for each layer, at each level of a path.
  raise_descriptor_limit();
  const image::ImageStore::Draft draft = store.draft();
  BuildCache cache(store, draft, request.place.workspace.path, request.uses_cache);
  ImageBuilder builder(request, file.name, recipe, draft, cache, context);
  try {
    builder.build_stages(*bases);
  } catch (const Error&) {
    try {
      cache.save();
    } catch (const Error& error) {
      request.notify(fmt::format("warning: the steps so far are not cached: {}", error.what()));
    }
    throw;
  }
  cache.save();
  // The new image may take the name of its own base, which can then go.
  bases.reset();
  return {store_image(state, draft, builder.record(), request.name), std::move(builder.reports)};
}

}  // namespace

BuildResult build_image(const BuildRequest& request) {
  const plan::Place& place = request.place;
  const std::string directory =
      request.context.empty() ? "" : resolve_context(request.context, place);
  const DockerfileSource source = read_dockerfile(request, directory);
  check_leads_to_nothing_hidden(source, request);
  const dockerfile::Dockerfile file = dockerfile::parse_dockerfile(source.text, source.name);
  std::optional<BuildContext> context;
  if (!directory.empty())
    context.emplace(directory, read_ignore_rules(source, directory, place), request.policy, place);

  const state::StateDirectory state =
      state::StateDirectory::open_or_create(place.state_directory.path);
  return build_in_store(request, file, context ? &*context : nullptr, state);
}

}  // namespace cordon::ops
