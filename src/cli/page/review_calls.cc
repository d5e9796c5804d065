#include <algorithm>

#include "base/text.h"
#include "cli/json.h"
#include "cli/merge_report.h"
#include "cli/output.h"
#include "cli/page/calls.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "ops/apply_choice.h"
#include "ops/review.h"
#include "workspace/git/unshown.h"

namespace cordon::cli {
namespace {

// The changes that a request's comparison gives.
class Listing {
 public:
  explicit Listing(const PageCall& call) : sandbox_(call.sandbox) {
    const Json& request = call.request;
    if (!request["turn"].is_null()) {
      set = sandbox_.changes_of(call.turn());
    } else if (!request["since"].is_null()) {
      set = sandbox_.changes_since(policy::SandboxName(request.text("since")));
    } else if (!request["against"].is_null()) {
      other_ = open_existing(policy::SandboxName(request.text("against")).text());
      set = sandbox_.changes_against(*other_);
    } else {
      set = sandbox_.changes();
      is_staged = true;
    }
    items = ops::list_items(set, [&](std::string_view) { return request.flag("all"); });
  }

  void keep_only(const std::vector<std::string>& ids) {
    const std::set<std::string> wanted(ids.begin(), ids.end());
    std::erase_if(items, [&](const ops::Item& item) { return !wanted.contains(item.id()); });
  }

  workspace::Differ differ() {
    std::vector<const workspace::Change*> upcoming;
    for (const ops::Item& item : items) {
      if (item.folded.empty()) upcoming.push_back(item.change);
    }
    return sandbox_.differ(std::move(upcoming));
  }

  workspace::ChangeSet set;
  std::vector<ops::Item> items;
  bool is_staged = false;

 private:
  ops::Sandbox& sandbox_;
  std::unique_ptr<ops::Sandbox> other_;
};

Json file_of(const ops::Item& item, const workspace::ChangeSet& set) {
  // A folded path shows the first reason that any of its files has.
  workspace::Change shown = *item.change;
  if (!item.folded.empty()) {
    if (shown.path != item.folded)
      shown = {.path = item.folded,
               .before = {S_IFDIR | 0755},
               .after = {S_IFDIR | 0755},
               .ignored_part = shown.ignored_part};
    for (const size_t index : item.members(set)) {
      if (shown.risk.empty()) shown.risk = set.changes[index].risk;
      if (shown.conflict == workspace::Conflict::none) shown.conflict = set.changes[index].conflict;
    }
  }
  Json file = change_of(shown);
  file.set("id", item.id()).set("version", ops::version_of(item, set));
  if (!item.folded.empty()) file.set("folded", item.files);
  if (shown.conflict == workspace::Conflict::none) return file;
  Json resolutions = Json::array();
  if (workspace::can_be_forced(shown.conflict)) resolutions.push_back("overwrite");
  if (ops::can_be_marked(shown)) resolutions.push_back("markers");
  return file.set("resolutions", resolutions);
}

Json git_state_of(const workspace::ChangeSet& set) {
  const std::string version = ops::git_version_of(set);
  if (version.empty()) return {};
  const auto is_risky = [](const auto& each) { return !each.risk.empty(); };
  const bool has_risky_ref = std::ranges::any_of(set.refs, is_risky);
  return {{"version", version},
          {"summary", git_summary(set)},
          {"risky", has_risky_ref || std::ranges::any_of(set.unshown, is_risky)},
          {"risky_refs", has_risky_ref},
          {"unshown", unshown_of(set)},
          {"refs", refs_of(set)}};
}

// JSON has no room for a byte that is not UTF-8, so it becomes U+E0000 plus its value, which the
// page shows as an escape. So do the bytes of those code points, and no two texts look the same.
std::string with_escaped_bytes(std::string_view text) {
  constexpr size_t kMaxCharacterBytes = 4;
  std::string shown;
  while (!text.empty()) {
    size_t length = 1;
    while (length <= kMaxCharacterBytes && !is_utf8(text.substr(0, length))) ++length;
    if (length > kMaxCharacterBytes || text.starts_with("\xf3\xa0\x82") ||
        text.starts_with("\xf3\xa0\x83")) {
      const auto byte = static_cast<unsigned char>(text.front());
      shown.append("\xf3\xa0");
      shown += {static_cast<char>(0x80 | byte >> 6), static_cast<char>(0x80 | (byte & 0x3f))};
      length = 1;
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return shown;
}

// Adds the size of the text to `bytes`.
Json hunks_json(const std::vector<workspace::Hunk>& hunks, size_t& bytes) {
  constexpr size_t kBytesForLine = 32;
  Json list = Json::array();
  for (const workspace::Hunk& hunk : hunks) {
    Json lines = Json::array();
    for (const auto& [mark, text] : hunk.lines) {
      lines.push_back(mark + with_escaped_bytes(text));
      bytes += text.size() + kBytesForLine;
    }
    Json entry = {{"old_start", hunk.old_start + 1}, {"new_start", hunk.new_start + 1}};
    entry.set("lines", std::move(lines));
    list.push_back(std::move(entry));
  }
  return list;
}

std::optional<workspace::OnConflict> resolution_in(const Json& object) {
  const std::string name = object.text("resolution", "");
  if (name.empty()) return std::nullopt;
  if (name != "markers" && name != "overwrite")
    throw JsonError("a resolution is 'overwrite' or 'markers'");
  return name == "markers" ? workspace::OnConflict::mark : workspace::OnConflict::overwrite;
}

ops::Shown shown_in(const Json& request) {
  ops::Shown shown{.git_version = request.text("git", "")};
  for (const Json& each : request.at("files").items()) {
    ops::ShownFile& file = shown.files.emplace_back(
        ops::ShownFile{each.text("id"), each.text("version"), std::nullopt, resolution_in(each)});
    if (each["hunks"].is_null()) continue;
    file.hunks.emplace();
    for (const Json& index : each["hunks"].items())
      file.hunks->push_back(Json({{"hunks", index}}).number("hunks", 0, INT32_MAX));
  }
  return shown;
}

}  // namespace

std::string page_changes(const PageCall& call) {
  Listing listing(call);
  if (listing.is_staged) workspace::find_unshown_files(call.sandbox.trees(), listing.set);
  std::vector<Json> entries;
  entries.reserve(listing.items.size());
  for (const ops::Item& item : listing.items) entries.push_back(file_of(item, listing.set));
  for (const auto& [field, action] : {std::pair("apply_needs", workspace::Action::apply),
                                      std::pair("discard_needs", workspace::Action::discard)}) {
    for (const auto& [item, needed] : ops::needs_of(listing.items, listing.set, action)) {
      Json ids = Json::array();
      for (const size_t other : needed) ids.push_back(listing.items[other].id());
      entries[item].set(field, std::move(ids));
    }
  }
  Json files = Json::array();
  for (Json& entry : entries) files.push_back(std::move(entry));
  Json reply = {{"name", call.sandbox.name()},
                {"suspect", call.sandbox.is_suspect()},
                {"git", git_state_of(listing.set)}};
  return reply.set("files", std::move(files)).dump();
}

std::string page_counts(const PageCall& call) {
  Listing listing(call);
  workspace::Differ differ = listing.differ();
  Fields counts;
  for (const ops::Item& item : listing.items) {
    if (!item.folded.empty()) continue;
    const workspace::LineCounts own = differ.count_lines(*item.change);
    counts.emplace_back(item.id(), own.binary ? Json() : Json::array({own.added, own.removed}));
  }
  return Json().set("counts", std::move(counts)).dump();
}

std::string page_diffs(const PageCall& call) {
  constexpr size_t kMaxFiles = 200;
  constexpr size_t kEnoughBytes = 8 << 20;
  const std::vector<std::string> ids = call.request.texts("ids");
  if (ids.size() > kMaxFiles) throw JsonError(fmt::format("ask for at most {} files", kMaxFiles));
  Listing listing(call);
  listing.keep_only(ids);
  workspace::Differ differ = listing.differ();
  Json diffs = Json::array();
  Json more = Json::array();
  size_t bytes = 0;
  for (const ops::Item& item : listing.items) {
    if (bytes > kEnoughBytes) {
      more.push_back(item.id());
      continue;
    }
    const workspace::Change& change = *item.change;
    const ops::Content content = ops::content_of(item, listing.set, differ);
    constexpr std::array kKinds = {"none", "text", "image", "binary"};
    Json diff = {{"id", item.id()},
                 {"version", content.version},
                 {"kind", kKinds.at(static_cast<size_t>(content.kind))}};
    diff.set("hunks", hunks_json(content.hunks, bytes));
    diff.set("splits", content.hunks.size() > 1 && !ops::separable_hunks(differ, change).empty());
    if (item.folded.empty() && ops::can_be_marked(change)) {
      diff.set("marked", with_escaped_bytes(change.merge->text.value_or("")));
      bytes += diff["marked"].string().size();
    }
    diffs.push_back(std::move(diff));
  }
  return Json().set("diffs", std::move(diffs)).set("more", more).dump();
}

std::string page_image(const PageCall& call) {
  Listing listing(call);
  listing.keep_only({call.request.text("id")});
  if (listing.items.empty()) throw Error("that file is no longer changed", ops::kOutdated);
  workspace::Differ differ = listing.differ();
  const ops::Content content = ops::content_of(listing.items.front(), listing.set, differ);
  if (content.version != call.request.text("version"))
    throw Error("the picture has changed since it was listed", ops::kOutdated);
  return call.request.text("side") == "before" ? content.images.before : content.images.after;
}

std::string page_apply(const PageCall& call) {
  const ops::ApplyRequest request{.force = call.request.flag("force"),
                                  .risky = call.request.flag("risky"),
                                  .branch = call.request.text("branch", "")};
  if (request.branch.empty() && !call.request["branch"].is_null())
    throw JsonError("a branch needs a name");
  const ops::ApplyResult result = ops::apply_shown(call.sandbox, shown_in(call.request), request);
  report_apply(result, request, " " + call.sandbox.name());
  return apply_json(result);
}

std::string page_discard(const PageCall& call) {
  const ops::Discarded result = ops::discard_shown(call.sandbox, shown_in(call.request));
  report_discard(result);
  return Json().set("in_use", result.in_use).set("still_in_git", result.still_in_git).dump();
}

std::string page_sync(const PageCall& call) {
  const ops::SyncResult result =
      call.sandbox.sync(resolution_in(call.request).value_or(workspace::OnConflict::refuse));
  report_sync(result, " " + call.sandbox.name());
  return sync_json(result);
}

}  // namespace cordon::cli
