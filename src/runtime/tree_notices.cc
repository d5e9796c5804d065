#include "runtime/tree_notices.h"

#include "base/text.h"
#include "masking/masking.h"
#include "plan/host/entries.h"
#include "plan/path_access.h"

namespace cordon::runtime {
namespace {

constexpr size_t kMaxNamedFiles = 4;

}  // namespace

void announce_trees(const plan::Plan& plan, std::span<const workspace::StagedTree> trees,
                    const workspace::RefreshResult& refreshed, const workspace::Notify& notify) {
  using Entry = workspace::ManifestEntry;
  std::vector<std::string> masked;
  std::vector<std::string> hidden;
  std::vector<std::string> exposed;
  for (const workspace::StagedTree& tree : trees) {
    tree.manifest().for_each_with(Entry::guarded, [&](const std::string& path, const Entry& entry) {
      if (!entry.has(Entry::masked | Entry::secret)) return;
      const plan::PathAccess access = plan::access_to(join(tree.host_path(), path), plan);
      const bool is_real = access.shows_host && access.access != "staged";
      auto& list = entry.has(Entry::masked) ? masked : hidden;
      (is_real ? exposed : list).push_back(tree.shown_path(path));
    });
  }
  std::vector<std::string> parts;
  if (!masked.empty())
    parts.push_back("masked the secrets in " + first_few(masked, kMaxNamedFiles));
  if (!hidden.empty()) parts.push_back("hid " + first_few(hidden, kMaxNamedFiles));
  if (!parts.empty()) notify(join_strings(parts, ", and ") + "; --show GLOB lifts that");
  if (!exposed.empty()) {
    notify(
        fmt::format("--ro and --rw show your real files, so the secrets in {} are not masked; "
                    "--hide keeps a file out",
                    first_few(exposed, kMaxNamedFiles)));
  }
  if (!refreshed.unreadable.empty()) {
    notify(fmt::format("the sandbox lacks {} that you cannot read, such as {}",
                       count_of(refreshed.unreadable.size(), "path"),
                       refreshed.unreadable.front()));
  }
  if (refreshed.holds_git) {
    notify(
        "your changes to git's branches and index do not show, as the sandbox has its own work; "
        "they do after an apply or a discard");
  } else if (!refreshed.waiting.empty()) {
    notify(fmt::format("the sandbox keeps its own version of {}, which you have changed too",
                       first_few(refreshed.waiting, kMaxNamedFiles)));
  }
}

void announce_unmasked(const plan::Plan& plan, const workspace::Notify& notify) {
  std::vector<std::string> names;
  for (const DirectoryEntry& entry : plan::entries_of(plan.workspace)) {
    const std::string path = join(plan.workspace, entry.name);
    if (!S_ISREG(entry.type) ||
        masking::classify_secret_file(entry.name) != masking::SecretFile::variables ||
        !plan::access_to(path, plan).shows_host)
      continue;
    if (std::cmp_greater(try_stat(kCurrentDirectory, path).value_or(Stat{}).st_size,
                         workspace::kMaxMaskedBytes))
      continue;
    const std::optional<std::string> text = try_read_file(kCurrentDirectory, path);
    if (text && masking::mask_secrets(entry.name, *text) != text) names.push_back(entry.name);
  }
  if (names.empty()) return;
  notify(
      fmt::format("--mode {} shows your real files, so the secrets in {} are not masked; --hide "
                  "keeps a file out",
                  policy::name_of(plan.mode), first_few(names, kMaxNamedFiles)));
}

}  // namespace cordon::runtime
