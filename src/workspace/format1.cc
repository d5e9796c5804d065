#include "workspace/format1.h"

#include "base/record.h"
#include "masking/masking.h"
#include "plan/plan.h"
#include "workspace/records.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {
namespace {

// A baseline that a power cut has damaged counts as empty, which makes every change a conflict.
std::optional<Baseline> read_baseline(FdRef storage) {
  if (!stat_entry(storage, "baseline")) return Baseline();
  try {
    return decode_baseline(read_file(storage, "baseline"));
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The stamps lack the inode, so that a file which the host has changed during an unfinished run is
// a conflict; see StagedTree::look.
void share_the_host(const StagedTree& tree, const Baseline& baseline, Manifest& manifest) {
  const PathSet& hidden = manifest.header.screening.hidden;
  const auto is_pruned = [&](const std::string& path) { return hidden.contains(path); };
  const auto is_behind_own_version = [&](std::string_view path) {
    for (path = parent_of(path); !path.empty(); path = parent_of(path)) {
      if (const auto known = baseline.find(path); known != baseline.end())
        return known->second.hides_host;
    }
    return false;
  };
  const Scan scan = scan_tree(manifest, {.root = tree.host(), .is_pruned = is_pruned});
  for (const Sighting& found : scan.differences) {
    if (hidden.contains(found.path) || is_behind_own_version(found.path)) continue;
    Stamp stamp = found.stamp;
    stamp.inode = 0;
    manifest.set(
        found.path,
        {.base = stamp, .staged = stamp, .flags = ManifestEntry::below | ManifestEntry::shared});
  }
  manifest.header.layers.shared = {""};
}

}  // namespace

std::optional<std::string> find_files_directory(FdRef storage) {
  const bool has_manifest = stat_entry(storage, kManifestFile).has_value();
  if (has_manifest && stat_entry(storage, plan::kTreeFiles)) return plan::kTreeFiles;
  if (stat_entry(storage, "upper")) return "upper";
  return has_manifest || stat_entry(storage, "baseline") ? std::optional("copy") : std::nullopt;
}

Manifest read_format1_tree(const StagedTree& tree) {
  Manifest manifest;
  manifest.set("", {.base = {S_IFDIR}, .staged = {S_IFDIR}});
  manifest.header.is_surveyed = false;
  if (stat_entry(tree.storage(), "hidden"))
    manifest.header.screening.hidden = decode_hidden(read_file(tree.storage(), "hidden"));
  const Baseline baseline = read_baseline(tree.storage()).value_or(Baseline());
  const bool is_overlay = tree.files_name() == "upper";
  if (is_overlay) share_the_host(tree, baseline, manifest);
  manifest.header.is_snapshot = !is_overlay;
  TreeReader host(tree.host());
  for (const auto& [path, record] : baseline) {
    const bool is_merged = is_overlay && !record.hides_host;
    ManifestEntry entry{.base = record.base, .staged = record.pristine};
    if (is_merged) entry.staged = {S_IFDIR};
    entry.set_fingerprint(record.base_fingerprint);
    entry.set(ManifestEntry::below, is_merged);
    entry.set(ManifestEntry::omitted, record.omitted);
    entry.set(ManifestEntry::changed, !record.omitted && !record.pristine.exists());
    entry.set(ManifestEntry::changed_during_run, record.changed_during_run);
    // Format 1 masked nothing, so the next start must judge the files that may hold a secret.
    const bool is_small = record.base.is_file() && record.base.size <= masking::kMaxKeyBytes;
    entry.set(
        ManifestEntry::wanted,
        is_small && !record.omitted &&
            (masking::classify_secret_file(tree.shown_path(path)) != masking::SecretFile::none ||
             (host.stamp(path) == record.base &&
              faccessat(host.directory(parent_of(path)).get(), std::string(base_name(path)).c_str(),
                        R_OK, 0) == 0 &&
              masking::is_private_key(host.read(path, masking::kMaxKeyBytes).value_or("")))));
    manifest.set(path, entry);
  }
  return manifest;
}

void remove_format1_records(FdRef storage) {
  for (const char* name : {"baseline", "hidden"}) remove_file(storage, name);
}

}  // namespace cordon::workspace
