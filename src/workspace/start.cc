#include "workspace/start.h"

#include "base/error.h"
#include "base/record.h"
#include "workspace/copy.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/layers.h"
#include "workspace/survey.h"

namespace cordon::workspace {
namespace {

void check_can_hide(const StagedTree& tree, const StagedTree& workspace, const PathSet& added) {
  if (added.empty() || !tree.manifest().has_any(ManifestEntry::changed)) return;
  tree.look({});
  for (const Change& change : survey(tree, workspace).changes) {
    if (!is_within_any(change.path, added)) continue;
    fail(
        "cannot hide {}, because the sandbox holds a change to it; apply or discard that first, or "
        "pass --new",
        change.path);
  }
}

// Has the next refresh judge each path again whose verdict may change.
void change_screening(const StagedTree& tree, const StagedTree& workspace, Screening screening) {
  Manifest& manifest = tree.manifest();
  if (screening == manifest.header.screening) return;
  PathSet added;
  for (const std::string& path : screening.hidden) {
    if (!is_within_any(path, manifest.header.screening.hidden)) added.insert(path);
  }
  check_can_hide(tree, workspace, added);
  manifest.for_each_with(ManifestEntry::guarded,
                         [&](const std::string& path, const ManifestEntry& entry) {
                           if (!entry.has(ManifestEntry::omitted)) {
                             added.insert(path);
                           } else if (!screening.hidden.contains(path)) {
                             manifest.forget(path);
                           }
                         });
  for (const std::string& path : added) {
    manifest.edit(path, [](ManifestEntry& entry) {
      if (entry.base.exists()) entry.set(ManifestEntry::wanted);
    });
  }
  manifest.header.screening = std::move(screening);
}

// The objects' own directory is listed again, and so gets or loses the host's.
void change_alternate(const StagedTree& tree, const std::string& alternate) {
  Manifest& manifest = tree.manifest();
  if (std::exchange(manifest.header.alternate, alternate) == alternate || !alternate.empty())
    return;
  manifest.for_each(tree.objects_path(), [&](const std::string& path, ManifestEntry entry) {
    entry.host_listing = 0;
    if (path == tree.objects_path()) entry.set(ManifestEntry::wanted);
    manifest.set(path, entry);
  });
}

void adapt_to_plan(StagedTree& tree, const StagedTree& workspace,
                   const plan::StagedTreePlan& wanted, const plan::Plan& plan, bool holds_changes) {
  tree.upgrade();
  const Layers& layers = tree.manifest().header.layers;
  const bool has_other_owner = owner_of(stat_of(tree.files())) != plan.outside;
  if (!plan.staging.may_layer || has_other_owner ||
      (!plan.staging.copy_limit && !layers.shared.empty()))
    thaw(tree);
  stop_sharing(tree, plan.staging.copy_limit && *plan.staging.copy_limit <= layers.copy_limit);
  if (has_other_owner) {
    chown_tree(tree.files(), plan.outside);
    tree.look({});
  }
  const mode_t mode = stat_of(tree.host()).st_mode & (S_IFMT | kPreservedModeBits);
  if (stat_of(tree.files()).st_mode != mode) set_mode(tree.files(), mode, tree.host_path());
  Screening screening{holds_changes ? tree.manifest().header.screening.hidden : PathSet(),
                      plan.staging.hidden_patterns, plan.staging.shown_patterns};
  screening.hidden.insert(wanted.hidden.begin(), wanted.hidden.end());
  change_screening(tree, workspace, std::move(screening));
  change_alternate(tree, wanted.alternate);
}

}  // namespace

RefreshResult prepare_trees(std::span<StagedTree> trees, const plan::Plan& plan, bool holds_changes,
                            const CopyProgress& progress) {
  for (size_t index = 0; index < trees.size(); ++index) {
    // Changes that were made while following the host are not overtaken by a switch to copy mode.
    trees[index].manifest().header.is_snapshot |= holds_changes && !plan.staging.follows;
    adapt_to_plan(trees[index], trees.front(), plan.trees.at(index), plan, holds_changes);
  }
  RefreshResult result = refresh(trees, {.follows = plan.staging.follows,
                                         .copy_limit = plan.staging.copy_limit,
                                         .inside = plan.inside,
                                         .progress = progress});
  for (const StagedTree& tree : trees) {
    stop_sharing(tree, true);
    if (tree.manifest().header.layers.empty()) continue;
    arrange_upper_layer(tree);
    renew_workdir(tree.storage());
  }
  return result;
}

bool reset_damaged_records(StagedTree& tree) {
  const auto is_damaged = [](const std::function<bool()>& is_intact) {
    try {
      return !is_intact();
    } catch (const NewerRecord&) {
      throw;
    } catch (const Error&) {
      return true;
    }
  };
  const bool lost_refs = is_damaged([&] { return load_ref_baseline(tree.storage()), true; });
  if (lost_refs) remove_file(tree.storage(), kRefBaselineFile);
  if (!stat_entry(tree.storage(), kManifestFile) ||
      !is_damaged([&] { return Manifest::load(tree.storage()).is_intact(); }))
    return lost_refs;
  Manifest empty;
  empty.set("", {.base = {S_IFDIR}, .staged = {S_IFDIR}});
  empty.write(tree.storage());
  tree.unload();
  return true;
}

}  // namespace cordon::workspace
