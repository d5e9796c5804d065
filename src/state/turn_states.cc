#include "state/turn_states.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/text.h"
#include "state/git_marks.h"
#include "state/optional_record.h"
#include "sys/tree.h"
#include "workspace/base_store.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/versions.h"

namespace cordon::state {
namespace {

constexpr const char* kStatesDirectory = "states";
constexpr const char* kEntriesFile = "entries";
constexpr uint64_t kMaxTurnFileBytes = 64 << 20;

struct StoredTurnState {
  static constexpr uint8_t kVersion = 1;
  struct Tree {
    std::vector<std::string> paths;
    std::string entries;  // a ManifestEntry for each path
    static auto fields(auto& self) { return std::tie(self.paths, self.entries); }
  };

  std::vector<Tree> trees;
  std::string options;
  std::string git_marks;
  static auto fields(auto& self) { return std::tie(self.trees, self.options, self.git_marks); }
};

// A file in a frozen layer is a copy, and does not have the manifest's stamp.
void store_as_it_is(workspace::TreeReader& reader, const std::string& path,
                    workspace::ManifestEntry& entry, workspace::ContentStore& store) {
  const std::optional<std::string> content = entry.staged.is_link() && reader.stamp(path).is_link()
                                                 ? read_all(reader.open(path))
                                                 : reader.read(path, workspace::kMaxMergedBytes);
  if (!content || entry.staged.is_link() != reader.stamp(path).is_link()) return;
  if (!entry.has(workspace::ManifestEntry::below)) entry.set(workspace::ManifestEntry::changed);
  if (!entry.has(workspace::ManifestEntry::below) || content->size() != entry.staged.size)
    entry.staged = workspace::stamp_of_content(entry.staged.mode, *content);
  store.add_content(entry.staged, *content);
}

}  // namespace

TurnState TurnState::of(const SandboxDirectory& directory,
                        std::span<const workspace::StagedTree> trees) {
  TurnState state{.git_marks = try_read_file(directory.fd(), kMarksFile).value_or("")};
  for (const workspace::StagedTree& tree : trees)
    state.trees.push_back(workspace::list_own_changes(tree));
  state.options = state.options_of(trees);
  return state;
}

std::string TurnState::options_of(std::span<const workspace::StagedTree> all) const {
  std::string text;
  for (const workspace::StagedTree& tree : all) {
    const workspace::ManifestHeader& header = tree.manifest().header;
    text += encoded(header.screening.shown_patterns) + encoded(header.alternate.empty());
    // The marks name the trees by their paths.
    if (!git_marks.empty()) text += encoded(tree.host_path());
  }
  return text;
}

bool TurnState::is_same_as(const TurnState& other) const {
  return options == other.options && git_marks == other.git_marks &&
         std::ranges::equal(trees, other.trees, workspace::have_same_versions);
}

TurnStates::TurnStates(const SandboxDirectory& directory)
    : path_(join(directory.path(), kTurnsDirectory)) {}

std::string TurnStates::path_of_state(StateId id) const {
  return fmt::format("{}/{}/{}", path_, kStatesDirectory, id);
}

workspace::ContentStore& TurnStates::contents() {
  return contents_ ? *contents_ : contents_.emplace(join(path_, "contents"));
}

std::optional<TurnState> TurnStates::load(StateId id) const {
  auto stored = read_optional_record<StoredTurnState>(kCurrentDirectory,
                                                      join(path_of_state(id), kEntriesFile));
  if (!stored) return std::nullopt;
  TurnState state{{}, std::move(stored->options), std::move(stored->git_marks)};
  for (StoredTurnState::Tree& tree : stored->trees) {
    workspace::OwnChanges& changes = state.trees.emplace_back();
    workspace::ManifestEntry entry;
    if (tree.entries.size() != tree.paths.size() * sizeof entry) return std::nullopt;
    for (size_t index = 0; index < tree.paths.size(); ++index) {
      std::memcpy(&entry, &tree.entries[index * sizeof entry], sizeof entry);
      changes.emplace_hint(changes.end(), std::move(tree.paths[index]), entry);
    }
  }
  return state;
}

Fd TurnStates::open_bases(StateId id, size_t tree) const {
  return open_file(kCurrentDirectory, join(path_of_state(id), std::to_string(tree)),
                   kOpenDirectory);
}

std::vector<TurnStates::Wanted> TurnStates::choose_files(const TurnState& state, uint64_t limit) {
  std::vector<Wanted> files;
  for (size_t tree = 0; tree < state.trees.size(); ++tree) {
    for (const auto& [path, entry] : state.trees[tree]) {
      const workspace::Stamp& stamp = entry.staged;
      if ((stamp.is_file() || stamp.is_link()) && stamp.size <= kMaxTurnFileBytes)
        files.push_back({tree, path, stamp.size});
    }
  }
  std::ranges::stable_sort(files, {}, &Wanted::bytes);
  size_t count = 0;
  for (; count < files.size() && files[count].bytes <= limit; ++count) limit -= files[count].bytes;
  files.resize(count);
  return files;
}

void TurnStates::store_files(TurnState& state, const std::vector<Wanted>& files,
                             std::span<const workspace::StagedTree> trees, bool is_current) {
  std::vector<workspace::TreeReader> readers;
  for (const workspace::StagedTree& tree : trees) readers.push_back(tree.reader());
  for (const Wanted& file : files) {
    workspace::ManifestEntry& entry = state.trees[file.tree].at(file.path);
    if (contents().has(entry.staged)) continue;
    // Otherwise the next write could leave the file with the stamp under which it is stored.
    if (workspace::is_racy(entry.staged.changed) && entry.staged.changed <= wall_clock_now())
      std::this_thread::sleep_for(std::chrono::nanoseconds(kFileClockLag));
    const bool is_below = entry.has(workspace::ManifestEntry::below);
    if (!is_below && contents().add(readers[file.tree], file.path, entry.staged)) continue;
    if (is_below || is_current) store_as_it_is(readers[file.tree], file.path, entry, contents());
  }
}

// The files reach the disk before the state that names them.
void TurnStates::save(StateId id, const TurnState& state,
                      std::span<const workspace::StagedTree> trees) {
  if (contents_) contents_->commit();
  remove(id);
  make_directories(path_of_state(id), S_IRWXU);
  StoredTurnState stored{{}, state.options, state.git_marks};
  for (size_t index = 0; index < trees.size(); ++index) {
    make_directories(join(path_of_state(id), std::to_string(index)), S_IRWXU);
    const Fd bases = open_bases(id, index);
    // A tree without changes needs none.
    if (!state.trees[index].empty()) workspace::link_bases(trees[index].storage(), bases);
    workspace::copy_tree(trees[index].storage(), workspace::kRefBaselineFile, bases,
                         workspace::kRefBaselineFile);
    StoredTurnState::Tree& tree = stored.trees.emplace_back();
    for (const auto& [path, entry] : state.trees[index]) {
      tree.paths.push_back(path);
      tree.entries.append(reinterpret_cast<const char*>(&entry), sizeof entry);
    }
  }
  create_file(kCurrentDirectory, join(path_of_state(id), kEntriesFile), encode_record(stored),
              0600);
}

void TurnStates::remove(StateId id) const {
  if (stat_entry(kCurrentDirectory, path_of_state(id)))
    remove_tree(kCurrentDirectory, path_of_state(id));
}

void TurnStates::sweep(const std::set<StateId>& kept, workspace::StampSet versions) {
  const Fd all = try_open(kCurrentDirectory, join(path_, kStatesDirectory), kOpenDirectory);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    const StateId id = parse_number<StateId>(entry.name).value_or(0);
    const std::optional<TurnState> state = kept.contains(id) ? load(id) : std::nullopt;
    if (!state) remove_tree(all, entry.name);
    for (const workspace::OwnChanges& tree : state.value_or(TurnState()).trees) {
      for (const auto& [path, each] : tree) versions.insert(each.staged);
    }
  }
  contents().sweep(versions);
}

uint64_t TurnStates::disk_bytes() const {
  uint64_t bytes = 0;
  const Fd all = try_open(kCurrentDirectory, path_, kOpenDirectory);
  if (!all) return bytes;
  walk_tree(all, [&](FdRef, const std::string&, const std::string&, const Stat& each) {
    bytes += static_cast<uint64_t>(each.st_blocks) * 512 /
             (S_ISDIR(each.st_mode) ? 1 : std::max<uint64_t>(each.st_nlink, 1));
    return true;
  });
  return bytes;
}

}  // namespace cordon::state
