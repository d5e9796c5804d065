#include "ops/review.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "protocol/page_call.h"
#include "workspace/git/index.h"
#include "workspace/versions.h"

namespace cordon::ops {
namespace {

using workspace::Change;
using workspace::ChangeSet;

constexpr size_t kMaxImageBytes = 16 << 20;

// Each part comes with its length, so that no two lists of parts give the same bytes.
class VersionDigest {
 public:
  VersionDigest& add(std::string_view part) {
    digest_.add(std::to_string(part.size()) + ":").add(part);
    return *this;
  }
  void add(const Change& change) {
    for (const workspace::Stamp& each : {change.before, change.after})
      add(fmt::format("{} {} {} {} {}", each.mode, each.size, each.inode, each.modified,
                      each.changed));
    add(workspace::shown_path(change)).add(change.risk).add(describe(change.conflict));
  }
  std::string finish() { return to_hex(digest_.finish().substr(0, 16)); }

 private:
  Digest digest_{kSha256Bytes};
};

[[noreturn]] void fail_outdated(const std::string& subject) {
  throw Error(fmt::format("{} has changed since it was shown, so nothing was done; review it again",
                          subject),
              kOutdated);
}

// What a Shown names in a set of changes. The constructor throws unless all of it is as shown.
class ShownChanges {
 public:
  ShownChanges(Sandbox& sandbox, const ChangeSet& set, const Shown& shown)
      : accepted(set.changes.size()), set_(set) {
    if (!shown.git_version.empty() && shown.git_version != git_version_of(set))
      fail_outdated("git's state");
    std::map<std::string, Item> items;
    for (const bool unfolds : {false, true}) {
      for (const Item& item : list_items(set, [&](std::string_view) { return unfolds; }))
        items.emplace(item.id(), item);
    }
    std::vector<const Change*> to_read;
    for (const ShownFile& file : shown.files) {
      const auto found = items.find(file.id);
      if (found == items.end()) fail_outdated("the list of files");
      if (has_digest(file)) to_read.push_back(found->second.change);
    }
    workspace::Differ differ = sandbox.differ(std::move(to_read));
    for (const ShownFile& file : shown.files) take(items.at(file.id), file, differ);
  }

  void check_dependencies(workspace::Action action) const {
    for (const auto& [index, needs] : workspace::find_dependencies(set_.changes, action)) {
      if (!accepted[index] || accepted[needs]) continue;
      throw Error(fmt::format("{} can only be {} together with {}, so nothing was done",
                              listed_path(set_.changes[index]),
                              action == workspace::Action::apply ? "applied" : "discarded",
                              listed_path(set_.changes[needs])),
                  EINVAL);
    }
  }

  // Whether every listed change is taken whole.
  [[nodiscard]] bool is_everything() const {
    return hunks.empty() &&
           std::ranges::all_of(list_items(set_, [](std::string_view) { return true; }),
                               [&](const Item& item) { return is_accepted(*item.change); });
  }
  [[nodiscard]] bool is_accepted(const Change& change) const {
    return accepted[&change - set_.changes.data()];
  }

  // The old version with the named hunks, and with the others.
  struct Split {
    std::string named;
    std::string others;
  };
  std::vector<bool> accepted;
  std::map<const Change*, Split> hunks;
  std::map<std::string, workspace::OnConflict> resolutions;

 private:
  static bool has_digest(const ShownFile& file) {
    return file.version.find('.') != std::string::npos;
  }

  void take(const Item& item, const ShownFile& file, workspace::Differ& differ) {
    if (file.hunks && !has_digest(file))
      throw Error("hunks need the version that came with their diff", EINVAL);
    if (file.version !=
        (has_digest(file) ? content_of(item, set_, differ).version : version_of(item, set_)))
      fail_outdated(item.label());
    if (file.hunks && !split(item, *file.hunks, differ)) return;
    for (const size_t index : item.members(set_)) {
      accepted[index] = true;
      if (file.resolution) resolutions[shown_path(set_.changes[index])] = *file.resolution;
    }
  }

  // Returns whether any hunk is named.
  bool split(const Item& item, const std::vector<size_t>& named, workspace::Differ& differ) {
    const Change& change = *item.change;
    std::vector<bool> chosen(item.folded.empty() ? separable_hunks(differ, change).size() : 0);
    for (const size_t index : named) {
      if (index >= chosen.size())
        throw Error(fmt::format("{} has no hunk {} to choose", item.label(), index), EINVAL);
      chosen[index] = true;
    }
    if (named.empty() || std::ranges::count(chosen, false) == 0) return !named.empty();
    hunks[&change].named = differ.with_hunks(change, chosen);
    chosen.flip();
    hunks[&change].others = differ.with_hunks(change, chosen);
    return true;
  }

  const ChangeSet& set_;
};

// A directory that is added or deleted with its contents has no item, and goes with all of them.
void add_directories(const ChangeSet& set, std::vector<bool>& accepted) {
  for (size_t index = set.changes.size(); index-- > 0;) {
    if (workspace::is_worth_listing(set.changes, index)) continue;
    const auto end = static_cast<ptrdiff_t>(workspace::end_of_subtree(set.changes, index));
    accepted[index] = std::all_of(accepted.begin() + static_cast<ptrdiff_t>(index) + 1,
                                  accepted.begin() + end, std::identity());
  }
}

}  // namespace

char Item::status() const {
  return folded.empty() || change->path == folded ? change->status() : 'M';
}

std::string Item::label() const {
  return folded.empty() || change->path == folded ? listed_path(*change)
                                                  : workspace::quote_path(folded + "/");
}

std::string Item::folded_line() const {
  return fmt::format("{} ({} that git ignores)", label(), count_of(files, "file"));
}

std::vector<Item> list_items(const workspace::ChangeSet& set,
                             const std::function<bool(std::string_view)>& unfolds) {
  std::vector<Item> items;
  std::map<std::string, size_t> folds;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const workspace::Change& change = set.changes[index];
    if (workspace::is_git_internal(change)) continue;
    const std::string ignored = change.path.substr(0, change.ignored_part);
    if (!ignored.empty() && !unfolds(ignored)) {
      const auto [fold, is_new] = folds.try_emplace(ignored, items.size());
      if (is_new) items.push_back({&change, ignored});
      if (!change.after.is_directory()) ++items[fold->second].files;
    } else if (workspace::is_worth_listing(set.changes, index)) {
      items.push_back({&change});
    }
  }
  return items;
}

std::string Item::id() const {
  return to_hex(folded.empty() ? workspace::shown_path(*change) : folded + "/");
}

std::vector<size_t> Item::members(const ChangeSet& set) const {
  std::vector<size_t> indexes = {static_cast<size_t>(change - set.changes.data())};
  for (size_t next = indexes.front() + 1;
       !folded.empty() && next < set.changes.size() && is_within(set.changes[next].path, folded);
       ++next) {
    if (set.changes[next].ignored_part != 0) indexes.push_back(next);
  }
  return indexes;
}

std::map<size_t, std::set<size_t>> needs_of(const std::vector<Item>& items, const ChangeSet& set,
                                            workspace::Action action) {
  std::vector<size_t> owners(set.changes.size(), items.size());
  for (size_t item = 0; item < items.size(); ++item) {
    for (const size_t index : items[item].members(set)) owners[index] = item;
  }
  std::map<size_t, std::set<size_t>> needed;
  for (const auto& [index, needs] : workspace::find_dependencies(set.changes, action)) {
    if (owners[index] != owners[needs] && std::max(owners[index], owners[needs]) < items.size())
      needed[owners[index]].insert(owners[needs]);
  }
  return needed;
}

std::vector<workspace::Hunk> separable_hunks(workspace::Differ& differ, const Change& change) {
  const bool may_split = change.git == workspace::GitRole::none &&
                         (change.conflict == workspace::Conflict::none || change.merge) &&
                         !change.is_database && change.after.size <= workspace::kMaxMergedBytes;
  return may_split ? differ.hunks_to_choose(change) : std::vector<workspace::Hunk>();
}

// A new directory is created only if something inside it is accepted.
void accept_only(ApplyRequest& request, const ChangeSet& set, const std::vector<bool>& accepted) {
  std::map<std::string, std::pair<workspace::Stamp, workspace::Stamp>> chosen;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const Change& change = set.changes[index];
    const bool follows = !workspace::is_worth_listing(set.changes, index) && change.after.exists();
    if (accepted[index] && !follows && (!workspace::is_git_internal(change) || request.accepts_git))
      chosen[workspace::shown_path(change)] = {change.before, change.after};
  }
  request.accepts = [chosen = std::move(chosen)](const Change& change) {
    const auto found = chosen.find(workspace::shown_path(change));
    return found != chosen.end() && found->second == std::pair(change.before, change.after);
  };
  request.shown_refs = set.refs;
  request.shown_indexes = version_of_indexes(set);
}

std::string version_of(const Item& item, const ChangeSet& set) {
  VersionDigest digest;
  for (const size_t index : item.members(set)) digest.add(set.changes[index]);
  return digest.finish();
}

// Even `git status` rewrites an index, so its stamp says nothing.
std::string version_of_indexes(const ChangeSet& set) {
  VersionDigest digest;
  for (const Change& change : set.changes) {
    if (!workspace::is_merged(change) || base_name(change.path) != "index") continue;
    const std::optional<std::string>& own = change.merge ? change.merge->text : change.content;
    std::optional<workspace::GitIndex> index = workspace::GitIndex::parse(own.value_or(""));
    if (!index) {
      digest.add(change);
      continue;
    }
    digest.add(workspace::shown_path(change));
    for (const workspace::GitIndex::Entry& entry : index->entries) {
      digest.add(entry.path).add(entry.id());
      digest.add(fmt::format("{} {} {}", entry.mode(), entry.flags, entry.extended_flags));
    }
    for (const auto& [name, content] : index->extensions) digest.add(name).add(content);
  }
  return digest.finish();
}

// An object means nothing until a ref leads to it.
std::string git_version_of(const ChangeSet& set) {
  VersionDigest digest;
  bool has_any = !set.refs.empty();
  for (const workspace::RefChange& ref : set.refs)
    digest.add(workspace::shown_path(ref)).add(ref.before).add(ref.own).add(ref.after);
  for (const Change& change : set.changes) {
    if (!workspace::is_git_internal(change)) continue;
    has_any = true;
    const bool is_index = workspace::is_merged(change) && base_name(change.path) == "index";
    if (!is_index && change.git != workspace::GitRole::object) digest.add(change);
  }
  return has_any ? digest.add(version_of_indexes(set)).finish() : "";
}

Content content_of(const Item& item, const ChangeSet& set, workspace::Differ& differ) {
  using enum Content::Kind;
  Content content;
  if (!item.folded.empty()) {
    content.kind = none;
  } else if (const std::vector<workspace::Hunk>* hunks = differ.hunks_of(*item.change)) {
    content = {hunks->empty() ? none : text, *hunks};
  } else {
    auto& [before, after] = content.images = differ.bytes_of(*item.change, kMaxImageBytes);
    for (std::string* side : {&before, &after}) {
      if (protocol::image_type_of(*side).empty()) side->clear();
    }
    content.kind = before.empty() && after.empty() ? binary : image;
  }
  VersionDigest digest;
  digest.add(std::to_string(static_cast<int>(content.kind)));
  digest.add(content.images.before).add(content.images.after);
  for (const workspace::Hunk& hunk : content.hunks)
    workspace::write_hunk(hunk, [&](auto /*part*/, std::string_view line) { digest.add(line); });
  content.version = version_of(item, set) + "." + digest.finish();
  return content;
}

ApplyResult apply_shown(Sandbox& sandbox, const Shown& shown, ApplyRequest request) {
  request.narrow = [&](const ChangeSet& set, ApplyRequest& narrowed) {
    ShownChanges found(sandbox, set, shown);
    if (!narrowed.branch.empty() && !found.hunks.empty())
      throw Error("a branch takes whole files, and no single hunks", EINVAL);
    if (!narrowed.branch.empty() && shown.git_version != git_version_of(set))
      fail_outdated("git's state");
    found.check_dependencies(workspace::Action::apply);
    narrowed.accepts_git = !shown.git_version.empty();
    for (size_t index = 0; index < set.changes.size(); ++index) {
      if (workspace::is_git_internal(set.changes[index]))
        found.accepted[index] = narrowed.accepts_git;
    }
    add_directories(set, found.accepted);
    accept_only(narrowed, set, found.accepted);
    narrowed.resolutions = found.resolutions;
    for (const auto& [change, split] : found.hunks)
      narrowed.partial[workspace::shown_path(*change)] = {change->after, split.named};
  };
  return sandbox.apply(request);
}

Discarded discard_shown(Sandbox& sandbox, const Shown& shown) {
  return sandbox.discard_chosen([&](const ChangeSet& set) {
    ShownChanges found(sandbox, set, shown);
    if (!shown.git_version.empty() && !found.is_everything())
      throw Error(
          "git's state can only be discarded with all the rest, and there are other changes; "
          "review them first",
          kOutdated);
    DiscardChoice choice{.is_everything = !shown.git_version.empty()};
    if (choice.is_everything) return choice;
    found.check_dependencies(workspace::Action::discard);
    for (const Change& change : set.changes) {
      if (found.is_accepted(change)) choice.paths.push_back(workspace::shown_path(change));
    }
    for (const auto& [change, split] : found.hunks) {
      choice.rewrites.emplace(change, split.others);
      found.accepted[change - set.changes.data()] = false;
    }
    add_directories(set, found.accepted);
    choice.takes = [&set, accepted = std::move(found.accepted)](const Change& change) {
      return accepted[&change - set.changes.data()];
    };
    return choice;
  });
}

}  // namespace cordon::ops
