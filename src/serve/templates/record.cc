#include "serve/templates/record.h"

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

void check_template_word(const std::string& text, const char* what) {
  constexpr size_t kMaxLength = 128;
  if (text.empty() || text.size() > kMaxLength || text.starts_with('.') ||
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    refuse(400, "'{}' cannot be a template's {}; use up to {} letters, digits, '.', '_' and '-'",
           text.substr(0, kMaxLength), what, kMaxLength);
  }
}

auto& build_among(auto& builds, const std::string& id) {
  const auto found = std::ranges::find(builds, id, &BuildRecord::id);
  if (found == builds.end()) refuse(404, "the build {} was not found", id);
  return *found;
}

}  // namespace

void BuildRecord::fail(std::string_view reason, std::string step) {
  constexpr size_t kHalf = 2 << 10;
  status = Status::failed;
  finished_at = wall_clock_now();
  failure = reason;
  if (failure.size() > 2 * kHalf) failure.replace(kHalf, failure.size() - 2 * kHalf, " ... ");
  failure = printable(failure, "\n\t");
  failed_step = std::move(step);
}

BuildRecord& TemplateRecord::build(const std::string& build_id) {
  return build_among(builds, build_id);
}

const BuildRecord& TemplateRecord::build(const std::string& build_id) const {
  return build_among(builds, build_id);
}

const BuildRecord* TemplateRecord::find_ready(const std::string& tag) const {
  const auto tagged = std::ranges::find(tags, tag, &Tag::name);
  const auto found =
      std::ranges::find(builds, tagged == tags.end() ? tag : tagged->build, &BuildRecord::id);
  return found != builds.end() && found->status == BuildRecord::Status::ready ? &*found : nullptr;
}

const BuildRecord& TemplateRecord::ready(const std::string& tag) const {
  const BuildRecord* found = find_ready(tag);
  if (found == nullptr)
    refuse(404, "the template {} has no finished build with the tag {}", name, tag);
  return *found;
}

void TemplateRecord::assign(const std::string& tag, const std::string& build_id) {
  std::erase_if(tags, [&](const Tag& each) { return each.name == tag; });
  tags.push_back({tag, build_id, wall_clock_now()});
}

std::set<std::string> TemplateRecord::claimed_tags() const {
  std::set<std::string> names;
  for (const Tag& tag : tags) names.insert(tag.name);
  for (const BuildRecord& each : builds) {
    if (!each.is_finished()) names.insert(each.tags.begin(), each.tags.end());
  }
  return names;
}

std::set<std::string> TemplateRecord::images() const {
  std::set<std::string> names;
  for (const BuildRecord& each : builds) names.insert({each.image, each.pulled_base});
  names.erase("");
  return names;
}

// If the latest build has failed, its image stays, because the next build can reuse its steps.
void TemplateRecord::prune() {
  using enum BuildRecord::Status;
  constexpr size_t kMaxPastBuilds = 20;
  int64_t latest = 0;
  for (const BuildRecord& each : builds) latest = std::max(latest, each.finished_at);
  size_t past = 0;
  for (size_t at = builds.size(); at-- > 0;) {
    BuildRecord& each = builds[at];
    if (!each.is_finished() || std::ranges::count(tags, each.id, &Tag::build) > 0 ||
        (each.status == failed && each.finished_at == latest))
      continue;
    if (each.status == ready) each.status = retired;
    each.image = each.pulled_base = "";
    if (++past > kMaxPastBuilds) builds.erase(builds.begin() + static_cast<ptrdiff_t>(at));
  }
}

TemplateReference::TemplateReference(std::string_view text)
    : name(lower_case(text.substr(0, text.find(':')))) {
  if (name.size() < text.size()) tag = lower_case(text.substr(name.size() + 1));
}

void TemplateReference::check() const {
  check_template_word(name, "name");
  if (tag) check_template_word(*tag, "tag");
}

std::string checked_tag(std::string_view text) {
  std::string tag = lower_case(text);
  check_template_word(tag, "tag");
  return tag;
}

}  // namespace cordon::serve
