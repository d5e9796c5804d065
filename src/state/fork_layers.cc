#include "state/fork_layers.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/fork_layers.h"
#include "state/image_home.h"
#include "state/subordinate_ownership.h"
#include "sys/debug_log.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/copy.h"
#include "workspace/databases.h"
#include "workspace/tree_reader.h"
#include "workspace/upper_layer.h"

namespace cordon::state {
namespace {

using plan::kHomePart;

// In the state directory, this has the layers. In a sandbox, it has a directory for each part, with
// a link named "DEPTH-ID" to each layer's hold.
constexpr const char* kForkLayers = "fork-layers";
// In a sandbox: a link, named after the part, to the hold of the last layer that was made from it.
constexpr const char* kLayersMade = "fork-layers-made";
constexpr const char* kLayerBytes = "bytes";  // a symlink in a layer

// One mount option must name all of the home's layers.
constexpr size_t kMaxForkDepth = 8;
// Less than this is quicker to copy than an overlay is to mount.
constexpr uint64_t kSmallestForkLayer = 1 << 20;

std::string upper_of(std::string_view part) {
  if (part == plan::kServedPart) return fmt::format("trees/{}/upper/files", part);
  return part == kHomePart ? kHomePart : fmt::format("trees/{}/upper", part);
}

std::vector<DirectoryEntry> entries_in(FdRef directory, const std::string& path) {
  const Fd opened = try_open(directory, path, kOpenDirectory);
  return opened ? list_directory(opened) : std::vector<DirectoryEntry>();
}

std::string layer_held_by(const std::string& sandbox, const std::string& hold) {
  return fmt::format("{}/{}/{}", parent_of(parent_of(sandbox)), kForkLayers,
                     hold.substr(hold.find('-') + 1));
}

// The topmost first.
std::vector<std::string> fork_layers_of(const std::string& sandbox, std::string_view part) {
  std::vector<std::string> paths;
  for (const DirectoryEntry& hold :
       entries_in(kCurrentDirectory, fmt::format("{}/{}/{}", sandbox, kForkLayers, part)))
    paths.insert(paths.begin(), join(layer_held_by(sandbox, hold.name), plan::kTreeFiles));
  return paths;
}

struct PartSurvey {
  uint64_t bytes = 0;
  std::string id;  // the same only for the same files in the same state
};

// A write through a shared mapping changes no time while the page is dirty. So a file that may be
// mapped is written back, after which the next write faults, and sets its ctime.
void expose_later_writes(FdRef directory, const std::string& name) {
  const Fd file = try_open_beneath(directory, name, O_RDONLY | O_NONBLOCK);
  if (file && workspace::may_have_writer(file))
    sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

PartSurvey survey_part(const SandboxDirectory& parent, const std::string& part) {
  constexpr uint64_t kBlock = 4096;
  // File times may lag by a tick, within which another write would leave them as they are.
  constexpr int64_t kTick = 20'000'000;
  const Fd top = open_own(parent.fd(), upper_of(part), kOpenDirectory);
  if (!top) return {};
  // A layer is not flushed, so one from before a reboot must not be found.
  std::string facts = current_boot() + parent.path() + part;
  PartSurvey survey;
  const int64_t settled = wall_clock_now() - kTick;
  const auto add = [&](const Stat& status) {
    encode(facts, uint64_t{status.st_ino});
    encode(facts, static_cast<uint64_t>(nanoseconds(status.st_ctim)));
    if (nanoseconds(status.st_ctim) > settled) facts += random_hex(8);
  };
  add(stat_of(top));
  walk_tree(top, [&](FdRef, const std::string&, const std::string&, const Stat& status) {
    survey.bytes += std::max<uint64_t>(status.st_blocks * S_BLKSIZE, kBlock);
    add(status);
    return true;
  });
  survey.id = sha256_hex(facts).substr(0, 32);
  return survey;
}

void remove_fork_layer(FdRef layers, const std::string& name) {
  const Fd layer = try_open(layers, name, kOpenDirectory);
  if (layer) run_with_ids_of(layer, [&] { remove_tree(layer, plan::kTreeFiles); });
  remove_tree(layers, name);
}

// If this fails, the next sweep removes the draft.
void make_fork_layer(const SandboxDirectory& parent, const std::string& part, FdRef layers,
                     const PartSurvey& survey) {
  const std::string draft = "." + random_hex(8);
  make_directory(layers, draft, S_IRWXU);
  const Fd layer = open_file(layers, draft, kOpenDirectory);
  copy_subordinate_record(parent.fd(), layer);
  const std::string upper = upper_of(part);
  const auto prepare = [is_live = parent.is_running()](FdRef directory, const std::string& path,
                                                       const Stat& status) {
    if (is_live && S_ISREG(status.st_mode) && status.st_size > 0)
      expose_later_writes(directory, std::string(base_name(path)));
    return workspace::FileMetadata::as(status);
  };
  workspace::copy_tree(open_beneath(parent.fd(), parent_of(upper), kOpenDirectory),
                       std::string(base_name(upper)), layer, plan::kTreeFiles, {.choose = prepare});
  check(symlinkat(std::to_string(survey.bytes).c_str(), layer.get(), kLayerBytes), "make a layer");
  create_file(layer, workspace::kHoldFile, "", 0600);
  if (renameat(layers.get(), draft.c_str(), layers.get(), survey.id.c_str()) < 0)
    remove_fork_layer(layers, draft);
}

void link_hold(FdRef from, const std::string& hold, const std::string& path) {
  make_directories(std::string(parent_of(path)), S_IRWXU);
  remove_file(kCurrentDirectory, path);
  check(linkat(from.get(), hold.c_str(), AT_FDCWD, path.c_str(), 0), "use a fork's layer");
}

// Makes the directory `name` of `above` show by itself what it shows on top of that of `below`.
void merge_beneath(FdRef below, const std::string& lower_name, FdRef above, const std::string& name,
                   int depth) {
  constexpr const char* kDraft = ".cordon-thawed";
  check_depth(depth, name);
  if (workspace::is_opaque_directory(above, name)) return;
  const Fd lower = open_own(below, lower_name, kOpenDirectory);
  const workspace::WritableDirectory upper(above, name);
  // A file or a whiteout in the lower layer hides what is further down.
  if (!lower) return workspace::set_opaque(above, name, true);
  for (const DirectoryEntry& entry : list_directory(lower)) {
    const std::optional<Stat> own = stat_own(upper.fd(), entry.name);
    if (own && S_ISDIR(own->st_mode)) {
      S_ISDIR(entry.type) ? merge_beneath(lower, entry.name, upper.fd(), entry.name, depth + 1)
                          : workspace::set_opaque(upper.fd(), entry.name, true);
    } else if (!own) {
      // An interrupted copy leaves only the draft.
      remove_tree(upper.fd(), kDraft);
      workspace::copy_tree(lower, entry.name, upper.fd(), kDraft);
      check(renameat(upper.fd().get(), kDraft, upper.fd().get(), entry.name.c_str()), "write {}",
            entry.name);
    }
  }
  if (depth > 0 && workspace::is_opaque_directory(below, lower_name))
    workspace::set_opaque(above, name, true);
}

void remove_overlay_marks(FdRef parent, const std::string& name, int depth) {
  check_depth(depth, name);
  workspace::set_opaque(parent, name, false);
  const workspace::WritableDirectory directory(parent, name);
  workspace::remove_whiteouts(directory.fd());
  for (const DirectoryEntry& entry : list_directory(directory.fd())) {
    if (S_ISDIR(entry.type)) remove_overlay_marks(directory.fd(), entry.name, depth + 1);
  }
}

// Each step can be repeated after a crash, as the part's directory of holds goes last.
void thaw_part(const SandboxDirectory& directory, const std::string& part) {
  const std::string holds = join(kForkLayers, part);
  const std::string upper = upper_of(part);
  const Fd above = open_beneath(directory.fd(), parent_of(upper), kOpenDirectory);
  const std::vector<DirectoryEntry> all = entries_in(directory.fd(), holds);
  for (const DirectoryEntry& hold : all | std::views::reverse) {
    const Fd layer =
        open_file(kCurrentDirectory, layer_held_by(directory.path(), hold.name), kOpenDirectory);
    lend_files_as_in(directory.fd(), layer);
    run_with_ids_of(layer, [&] {
      merge_beneath(layer, plan::kTreeFiles, above, std::string(base_name(upper)), 0);
    });
    reclaim_subordinate_files(directory.fd());
    remove_file(directory.fd(), join(holds, hold.name));
  }
  if (part == kHomePart || part == plan::kServedPart)
    remove_overlay_marks(above, std::string(base_name(upper)), 0);
  remove_tree(directory.fd(), holds);
  sweep_fork_layers(directory.state_path());
}

}  // namespace

bool is_worth_sharing(const SandboxDirectory& parent, const std::string& part) {
  return fork_layers_of(parent.path(), part).size() < kMaxForkDepth &&
         survey_part(parent, part).bytes >= kSmallestForkLayer;
}

void share_with_fork(const SandboxDirectory& parent, const SandboxDirectory& fork,
                     const std::string& part) {
  const size_t depth = fork_layers_of(parent.path(), part).size();
  const PartSurvey survey = depth < kMaxForkDepth ? survey_part(parent, part) : PartSurvey();
  if (survey.bytes < kSmallestForkLayer) return;
  const std::string path = join(parent.state_path(), kForkLayers);
  make_directories(path, S_IRWXU);
  const Fd layers = open_file(kCurrentDirectory, path, kOpenDirectory);
  check(retry([&] { return flock(layers.get(), LOCK_SH); }), "lock the forks' layers");
  if (!stat_entry(layers, survey.id)) make_fork_layer(parent, part, layers, survey);
  const std::string hold = join(survey.id, workspace::kHoldFile);
  link_hold(layers, hold, fmt::format("{}/{}/{}", parent.path(), kLayersMade, part));
  link_hold(layers, hold,
            fmt::format("{}/{}/{}/{}-{}", fork.path(), kForkLayers, part, depth, survey.id));

  const Fd files = open_own(layers, join(survey.id, plan::kTreeFiles), kOpenDirectory);
  make_directories(join(fork.path(), upper_of(part)), S_IRWXU);
  const Fd upper = open_beneath(fork.fd(), upper_of(part), kOpenDirectory);
  if (part == kHomePart) workspace::copy_tree(files, kCopiedList, upper, kCopiedList);
  workspace::set_metadata(upper, workspace::FileMetadata::as(stat_of(files)), part);
}

void inherit_fork_layers(const SandboxDirectory& parent, const SandboxDirectory& fork) {
  for (const DirectoryEntry& part : entries_in(parent.fd(), kForkLayers)) {
    const std::string holds = join(kForkLayers, part.name);
    make_directories(join(fork.path(), holds), S_IRWXU);
    for (const DirectoryEntry& hold : entries_in(parent.fd(), holds))
      link_hold(parent.fd(), join(holds, hold.name), join(fork.path(), join(holds, hold.name)));
  }
}

std::vector<std::string> fork_layers_beneath(const std::string& storage) {
  return fork_layers_of(std::string(parent_of(parent_of(storage))), base_name(storage));
}

std::map<std::string, plan::ForkLayers> find_fork_layers(const std::string& sandbox) {
  std::map<std::string, plan::ForkLayers> all;
  for (const DirectoryEntry& part : entries_in(kCurrentDirectory, join(sandbox, kForkLayers))) {
    plan::ForkLayers& layers = all[part.name] = {fork_layers_of(sandbox, part.name)};
    if (layers.paths.empty()) continue;
    const Fd top =
        open_file(kCurrentDirectory, std::string(parent_of(layers.paths.front())), O_PATH);
    layers.workload = owner_of(stat_entry(top, plan::kTreeFiles).value_or(Stat{}));
    if (const auto lent = find_lent_ids(top)) std::tie(layers.ids, layers.workload) = *lent;
  }
  return all;
}

uint64_t fork_layer_bytes(const std::string& sandbox) {
  uint64_t total = 0;
  for (const auto& [part, layers] : find_fork_layers(sandbox)) {
    for (const std::string& files : layers.paths) {
      const auto text = try_read_link(kCurrentDirectory, join(parent_of(files), kLayerBytes));
      total += parse_number<uint64_t>(text.value_or("")).value_or(0);
    }
  }
  return total;
}

void thaw_fork_layers(const SandboxDirectory& directory, const plan::Plan* plan) {
  for (const DirectoryEntry& part : entries_in(directory.fd(), kForkLayers)) {
    if (plan != nullptr && plan->fork_layers.contains(part.name)) continue;
    debug("copying what the sandbox has shared of its {}", part.name);
    thaw_part(directory, part.name);
  }
}

bool has_fork_layer_holds(const SandboxDirectory& directory) {
  return try_stat(directory.fd(), kForkLayers) || try_stat(directory.fd(), kLayersMade);
}

// A layer whose subordinate ids cannot be used now stays for a later sweep.
void sweep_fork_layers(const std::string& state_path) {
  const Fd layers = try_open(kCurrentDirectory, join(state_path, kForkLayers), kOpenDirectory);
  if (!layers || flock(layers.get(), LOCK_EX | LOCK_NB) < 0) return;
  for (const DirectoryEntry& entry : list_directory(layers)) {
    const bool is_draft = entry.name.starts_with('.');
    const auto hold = try_stat(layers, join(entry.name, workspace::kHoldFile));
    if (!is_draft && hold.value_or(Stat{}).st_nlink > 1) continue;
    // A half-removed layer must not be found by its id.
    const std::string doomed = "." + random_hex(8);
    const bool is_renamed =
        renameat(layers.get(), entry.name.c_str(), layers.get(), doomed.c_str()) == 0;
    try {
      remove_fork_layer(layers, is_renamed ? doomed : entry.name);
    } catch (const IdMappingRefused& refusal) {
      debug("a fork's layer stays: {}", refusal.what());
    }
  }
}

}  // namespace cordon::state
