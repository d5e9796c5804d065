#include "ops/build/step_runner.h"

#include <algorithm>
#include <array>

#include "base/accounts.h"
#include "base/codec.h"
#include "base/hash.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "ops/images.h"
#include "policy/units.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

// Unlike for USER, a number without a group is the group too.
std::optional<Owner> owner_in_image(const std::string& text, const image::Stack& stack) {
  if (text.empty()) return std::nullopt;
  const std::optional<Account> account =
      find_user(parse_number<uid_t>(text) ? text + ":" + text : text,
                stack.read("etc/passwd").value_or(""), stack.read("etc/group").value_or(""));
  if (!account) fail("the image's /etc/passwd or /etc/group lacks {}", text);
  return Owner{account->uid, account->gid};
}

std::string sha256_of_file(FdRef file) {
  Digest digest(kSha256Bytes);
  std::array<char, 64 << 10> buffer{};
  for (std::string_view bytes; !(bytes = read_up_to(file, buffer)).empty();) digest.add(bytes);
  return to_hex(digest.finish());
}

// Sources that go into one layer. An archive has a layer of its own.
struct CopyPart {
  std::vector<Selection> selections;
  bool unpacks = false;
};

// `singles` has the tree of each source that is no path.
std::vector<CopyPart> select_parts(const dockerfile::Copy& step, const SourceTree* tree,
                                   const std::vector<std::unique_ptr<SingleFile>>& singles) {
  dockerfile::IgnoreRules excluded;
  for (const std::string& pattern : step.excludes) excluded.add(pattern);
  std::vector<CopyPart> parts;
  const auto add = [&](Selection selection, bool unpacks) {
    if (parts.empty() || unpacks || parts.back().unpacks) parts.push_back({{}, unpacks});
    parts.back().selections.push_back(std::move(selection));
  };
  for (size_t at = 0; at < step.sources.size(); ++at) {
    std::visit(Overloaded{[&](const dockerfile::PathSource& source) {
                            for (Selection& each : select_files(*tree, source, excluded)) {
                              const bool unpacks = step.unpacks_paths && may_be_archive(each);
                              add(std::move(each), unpacks);
                            }
                          },
                          [&](const dockerfile::UrlSource& source) {
                            add(select_path(*singles[at], source.name), step.unpacks_urls);
                          },
                          [&](const dockerfile::TextSource& source) {
                            add(select_path(*singles[at], source.name), false);
                          }},
               step.sources[at]);
  }
  return parts;
}

void write_part(const CopyPart& part, const Placement& placement, image::LayerWriter& writer,
                const image::ImageStore::Draft& draft) {
  const std::optional<image::Layer> unpacked =
      part.unpacks ? unpack_to_layer(open_lone_file(part.selections.front()), draft) : std::nullopt;
  if (!unpacked) {
    for (const Selection& each : part.selections) write_selection(each, placement, writer);
    return;
  }
  const StageTree archive("the archive", {*unpacked});
  write_selection(select_files(archive, {"/"}, {}).at(0),
                  {.destination = placement.destination, .owner = placement.owner, .is_tar = true},
                  writer);
  remove_tree(kCurrentDirectory, unpacked->directory);
}

}  // namespace

StepRunner::StepRunner(const BuildRequest& request, const image::ImageStore::Draft& draft,
                       BuildCache& cache, BuildContext* context,
                       const std::vector<BuiltStage>& stages)
    : request_(request),
      draft_(draft),
      cache_(cache),
      context_(context),
      stages_(stages),
      bytes_left_(request.policy.limits.disk.value_or(ImageImport().max_bytes)) {
  if (request.policy.limits.timeout) deadline_ = Clock::now() + *request.policy.limits.timeout;
}

void StepRunner::perform(const dockerfile::Step& step, LayerIds& layers,
                         std::function<void()> on_miss) {
  on_miss_ = std::move(on_miss);
  check_deadline();
  std::visit(
      Overloaded{[&](const dockerfile::MakeDirectory& each) { make_directory(each, layers); },
                 [&](const dockerfile::Copy& each) { copy(each, layers); },
                 [&](const dockerfile::Run& each) { run(each, layers); }},
      step.action);
  if (layers.size() > image::kMaxLayers)
    fail("the image would have more than {} layers", image::kMaxLayers);
}

void StepRunner::check_deadline() const {
  if (!deadline_ || Clock::now() < *deadline_) return;
  throw StepFailure(fmt::format("the build has reached its --timeout of {}",
                                policy::format_duration(request_.policy.limits.timeout.value())),
                    protocol::kExitTimeout);
}

std::string StepRunner::make_layer(const LayerMaker& make) {
  on_miss_();
  const image::Layer layer = draft_.new_layer();
  make(layer);
  if (context_ != nullptr) context_->forget_listings();
  if (layer.bytes() > bytes_left_)
    fail("the build has written more than {}; --disk sets that limit",
         policy::format_size(request_.policy.limits.disk.value_or(ImageImport().max_bytes)));
  bytes_left_ -= layer.bytes();
  return cache_.add(layer);
}

// The layer has two keys. The one of the files' versions spares reading them, and the one of their
// contents survives a checkout or a rebuilt stage.
std::string StepRunner::layer_of_files(const LayerIds& below, const std::string& description,
                                       std::span<const Selection> selections,
                                       const std::function<std::vector<Selection>()>& select_again,
                                       const LayerMaker& make) {
  const std::string versions = hash_versions(selections);
  const std::string quick_key = cache_.key_of(below, description + "versions" + versions);
  if (std::optional<std::string> layer = cache_.find(quick_key)) return *layer;
  const bool has_reliable_versions = std::ranges::all_of(
      selections, [](const Selection& each) { return each.tree->has_reliable_versions(); });
  const std::string key =
      cache_.key_of(below, description + "contents" + hash_contents(selections));
  std::optional<std::string> layer = cache_.find(key);
  if (!layer) layer = make_layer(make);
  if (context_ != nullptr) context_->forget_listings();
  // If a file has changed meanwhile, the layer may not have what the keys say.
  if (hash_versions(select_again()) != versions) return *layer;
  cache_.remember(key, *layer);
  if (has_reliable_versions) cache_.remember(quick_key, *layer);
  return *layer;
}

void StepRunner::make_directory(const dockerfile::MakeDirectory& step, LayerIds& layers) {
  const std::string key = cache_.key_of(layers, "directory" + encoded(step.path) + step.owner);
  std::optional<std::string> layer = cache_.find(key);
  if (!layer) {
    const image::Stack stack(cache_.layers(layers));
    const std::optional<image::StackEntry> present = stack.find(step.path);
    if (step.path == "/" || (present && present->type() == S_IFDIR)) return;
    layer = make_layer([&](const image::Layer& fresh) {
      image::LayerWriter writer(stack.layers(), fresh);
      make_directories_in(writer, step.path, owner_in_image(step.owner, stack).value_or(Owner()));
      writer.finish();
    });
    cache_.remember(key, *layer);
  }
  layers.push_back(*layer);
}

const SourceTree& StepRunner::tree_of(std::optional<size_t> stage,
                                      std::optional<StageTree>& owned) const {
  if (stage) return owned.emplace(stages_.at(*stage).name, cache_.layers(stages_[*stage].layers));
  if (context_ == nullptr) fail("this build has no context to read files from");
  return *context_;
}

std::unique_ptr<SingleFile> StepRunner::single_file_of(const dockerfile::Copy::Source& source) {
  if (const auto* url = std::get_if<dockerfile::UrlSource>(&source))
    return std::make_unique<SingleFile>(0600, url->sha256, [this, url] { return download(*url); });
  if (const auto* text = std::get_if<dockerfile::TextSource>(&source))
    return std::make_unique<SingleFile>(0644, "",
                                        [text] { return make_memory_file(text->content); });
  return nullptr;
}

void StepRunner::copy(const dockerfile::Copy& step, LayerIds& layers) {
  std::optional<StageTree> stage;
  const SourceTree* tree = nullptr;
  std::vector<std::unique_ptr<SingleFile>> singles;
  for (const dockerfile::Copy::Source& source : step.sources) {
    singles.push_back(single_file_of(source));
    if (!singles.back() && tree == nullptr) tree = &tree_of(step.from, stage);
  }
  const Placement placement{step.destination, step.is_into_directory,
                            owner_in_image(step.owner, image::Stack(cache_.layers(layers))),
                            step.mode};
  const Owner owner = placement.owner.value_or(Owner());
  const std::string description =
      fmt::format("copy {} {} {} {} {} ", step.is_into_directory, placement.owner.has_value(),
                  owner.uid, owner.gid, step.mode) +
      encoded(step.destination);
  const std::vector<CopyPart> parts = select_parts(step, tree, singles);
  LayerIds below = step.is_independent ? LayerIds() : layers;
  for (size_t at = 0; at < parts.size() && layers.size() <= image::kMaxLayers; ++at) {
    const auto select_again = [&] {
      std::vector<CopyPart> again = select_parts(step, tree, singles);
      return at < again.size() ? std::move(again[at].selections) : std::vector<Selection>();
    };
    const auto write = [&](const image::Layer& layer) {
      image::LayerWriter writer(cache_.layers(below), layer);
      write_part(parts[at], placement, writer, draft_);
      writer.finish();
    };
    below.push_back(layer_of_files(below, description + encoded(parts[at].unpacks),
                                   parts[at].selections, select_again, write));
    layers.push_back(below.back());
  }
}

Fd StepRunner::download(const dockerfile::UrlSource& source) {
  Fd file = open_file(draft_.fd(), "download", O_RDWR | O_CREAT | O_EXCL, 0600);
  remove_file(draft_.fd(), "download");
  const ChildRunResult result = download_in_sandbox(source.url, file, bytes_left_, policy_for_now(),
                                                    request_.place, child_output());
  if (result.outcome.exit_code == protocol::kExitNotFound)
    fail("ADD of a URL needs curl on this machine");
  check_result(result, "the download");
  if (source.sha256.empty()) return file;
  const std::string found = sha256_of_file(open_file(kCurrentDirectory, path_of(file), O_RDONLY));
  if (found != source.sha256)
    fail("{} has the checksum sha256:{}, and not the one given", source.url, found);
  return file;
}

}  // namespace cordon::ops
