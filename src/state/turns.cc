// Turns: finding, recording and thinning. state/turn_review.cc has the diffs and the rollback.
#include "state/turns.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <ranges>

#include "audit/log.h"
#include "state/logs.h"
#include "state/optional_record.h"

namespace cordon::state {
namespace {

constexpr const char* kTurnIndexFile = "turns/index";
constexpr uint64_t kTurnBudget = 256 << 20;
constexpr size_t kRecentTurns = 50;
constexpr uint32_t kOldTurnStride = 10;
constexpr size_t kMaxTurns = 500;
constexpr size_t kFirstFiles = 20;
constexpr size_t kMaxListedPathBytes = 300;
// Each state may leave a pack, and opening the store reads the list of each.
constexpr StateId kStatesBetweenSweeps = 64;

struct StoredSteps {
  static constexpr uint8_t kVersion = 1;
  std::vector<workspace::FileStep> files;
  static auto fields(auto& self) { return std::tie(self.files); }
};

std::string steps_file(uint32_t number) { return fmt::format("{}/{}", kTurnsDirectory, number); }

bool has_no_prompt(const Turn& turn) { return !turn.is_reported && !turn.is_rollback(); }

Turn::File listed_file(const workspace::FileStep& step) {
  if (!step.before.exists()) return {step.path, 'A'};
  return {step.path, step.after.exists() ? 'M' : 'D'};
}

}  // namespace

Turns::Turns(const SandboxDirectory& directory)
    : directory_(directory),
      states_(directory),
      index_(read_optional_record<TurnIndex>(directory.fd(), kTurnIndexFile).value_or(TurnIndex())),
      saved_index_(encode_record(index_)) {}

const Turn* Turns::open_turn() const {
  return !index_.turns.empty() && index_.turns.back().is_open ? &index_.turns.back() : nullptr;
}

const Turn& Turns::find(TurnNumber number) const {
  const auto found = std::ranges::find(index_.turns, number.value, &Turn::number);
  if (found == index_.turns.end())
    fail("{0} has no turn {1}; `cordon history {0}` lists its turns", directory_.name().text(),
         number.text());
  return *found;
}

const Turn& Turns::find_saved(TurnNumber number) const {
  const Turn& turn = find(number);
  if (turn.before == 0)
    fail(
        "the turn {1} has no checkpoint, as it was thinned or its files were not staged; `cordon "
        "history {0}` shows which turns have one",
        directory_.name().text(), number.text());
  return turn;
}

Turns::Steps Turns::read_steps(uint32_t number) const {
  return read_optional_record<StoredSteps>(directory_.fd(), steps_file(number))
      .value_or(StoredSteps())
      .files;
}

std::vector<Turn::File> Turns::files_of(const Turn& turn) const {
  if (turn.before == 0 || turn.file_count == 0) return turn.first_files;
  std::vector<Turn::File> files;
  std::ranges::transform(read_steps(turn.number), std::back_inserter(files), listed_file);
  return files;
}

void Turns::begin_run(Trees trees, int64_t run_started) {
  if (index_.run_started == run_started) return;
  make_directory(directory_.fd(), kTurnsDirectory, S_IRWXU);
  if (const Turn* lost = open_turn()) end_turn(lost->ended);
  TurnState state = TurnState::of(directory_, trees);
  const std::optional<TurnState> last = states_.load(index_.state);
  if (trees.empty() || is_too_large(state)) {
    replaced_.push_back(std::exchange(index_.state, 0));
  } else if (!last || !last->is_same_as(state)) {
    store(state, trees, false);
    save_state(state, trees);
  }
  index_.run_started = run_started;
}

bool Turns::note_files(Trees trees, bool is_own_work, int64_t since) {
  if (trees.empty()) return false;
  TurnState now = TurnState::of(directory_, trees);
  if (is_too_large(now)) {
    replaced_.push_back(std::exchange(index_.state, 0));
    return false;
  }
  const std::optional<TurnState> last = states_.load(index_.state);
  if (last && last->is_same_as(now)) return false;
  store(now, trees, true);
  workspace::Steps steps;
  const auto keep_base = [this](const workspace::Stamp& stamp, const std::string& content) {
    states_.contents().add_content(stamp, content);
  };
  for (size_t index = 0; is_own_work && last && index < last->trees.size(); ++index) {
    if (index >= trees.size()) break;
    workspace::Steps found = workspace::find_steps(trees[index], last->trees[index],
                                                   now.trees[index], true, budget() / 8, keep_base);
    steps.moves_refs |= found.moves_refs;
    steps.has_work |= index == 0 ? found.has_work : found.moves_refs;
    if (index == 0) steps.files = std::move(found.files);
  }
  if (open_turn() == nullptr && steps.has_work) {
    begin_turn("", since, index_.log_mark);
    index_.turns.back().is_reported = false;
  }
  save_state(now, trees);
  if (open_turn() == nullptr) return false;
  Turn& turn = index_.turns.back();
  turn.moves_refs |= steps.moves_refs;
  turn.ended = wall_clock_now();
  if (!steps.files.empty() && turn.before != 0) add_steps(turn, steps.files);
  return steps.has_work;
}

std::optional<TurnNumber> Turns::keep_replaced(Trees trees, TurnNumber target) {
  spared_ = target.value;
  const int64_t now = wall_clock_now();
  note_files(trees, false, now);
  if (index_.state == 0) return std::nullopt;
  if (const Turn* open = open_turn()) end_turn(open->ended);
  begin_turn("cordon rollback " + target.text(), now,
             audit::stored_head(open_log_directory(directory_)).value_or(audit::LogHead()).entries);
  Turn& turn = index_.turns.back();
  turn.is_reported = turn.is_open = false;
  return TurnNumber{turn.number};
}

bool Turns::is_too_large(const TurnState& state) const {
  uint64_t bytes = 0;
  for (const workspace::OwnChanges& tree : state.trees) {
    for (const auto& [path, entry] : tree) bytes += path.size() + sizeof entry;
  }
  return bytes > budget() / 16;
}

void Turns::store(TurnState& state, Trees trees, bool is_current) {
  const std::vector<TurnStates::Wanted> files = TurnStates::choose_files(state, budget() / 2);
  uint64_t missing = 0;
  for (const TurnStates::Wanted& file : files) {
    if (!states_.contents().has(state.trees[file.tree].at(file.path).staged)) missing += file.bytes;
  }
  // The rest is for the versions that these replace, and for the records.
  if (missing > 0) make_room(missing + budget() / 4);
  states_.store_files(state, files, trees, is_current);
}

void Turns::save_state(const TurnState& state, Trees trees) {
  StateId id = index_.state + 1;
  for (const Turn& turn : index_.turns) id = std::max(id, turn.before + 1);
  states_.save(id, state, trees);
  replaced_.push_back(std::exchange(index_.state, id));
}

// A file keeps the first version that the turn replaced, and drops out if it has that again.
void Turns::add_steps(Turn& turn, const Steps& added) {
  std::map<std::string, workspace::FileStep, PathOrder> all;
  for (workspace::FileStep& step : read_steps(turn.number)) all[step.path] = step;
  const workspace::ContentStore& contents = states_.contents();
  for (const workspace::FileStep& step : added) {
    auto& [path, before, after] = all.try_emplace(step.path, step).first->second;
    after = step.after;
    if (before.mode == after.mode && before.size == after.size &&
        (!before.exists() || (contents.has(before) && contents.has(after) &&
                              workspace::same_bytes(contents.open(before), contents.open(after)))))
      all.erase(step.path);
  }
  StoredSteps stored;
  turn.file_count = all.size();
  turn.first_files.clear();
  for (const workspace::FileStep& step : all | std::views::values) {
    if (turn.first_files.size() < kFirstFiles && step.path.size() <= kMaxListedPathBytes)
      turn.first_files.push_back(listed_file(step));
    stored.files.push_back(step);
  }
  replace_file(directory_.fd(), steps_file(turn.number), encode_record(stored));
}

void Turns::begin_turn(std::string prompt, int64_t time, uint64_t log_from) {
  index_.turns.push_back({.number = ++index_.last_number,
                          .prompt = std::move(prompt),
                          .is_reported = true,
                          .started = time,
                          .ended = time,
                          .log_from = log_from,
                          .before = index_.state});
  remove_file(directory_.fd(), steps_file(index_.last_number));
}

void Turns::reopen_turn() {
  Turn* last = index_.turns.empty() ? nullptr : &index_.turns.back();
  if (last != nullptr && last->is_reported && last->started > index_.run_started)
    last->is_open = true;
}

void Turns::end_turn(int64_t time) {
  constexpr size_t kMaxCountedFiles = 5000;
  if (open_turn() == nullptr) return;
  Turn& turn = index_.turns.back();
  // Its files were only touched, or have their earlier content again.
  if (!turn.is_reported && turn.is_empty()) {
    drop_checkpoint(turn);
    index_.turns.pop_back();
    --index_.last_number;
    return;
  }
  turn.is_open = false;
  turn.ended = std::max(time, turn.started);
  index_.log_mark =
      audit::stored_head(open_log_directory(directory_)).value_or(audit::LogHead()).entries;
  if (turn.before != 0 && turn.file_count <= kMaxCountedFiles) {
    const TurnDiff diff = changes_of({turn.number});
    std::vector<const workspace::Change*> all;
    all.reserve(diff.set.changes.size());
    for (const workspace::Change& change : diff.set.changes) all.push_back(&change);
    workspace::Differ differ(nullptr, all);
    differ.compare_with(diff.open_before, diff.open_after);
    turn.lines_added = turn.lines_removed = 0;
    for (const workspace::Change* change : all) {
      const workspace::LineCounts counts = differ.count_lines(*change);
      turn.lines_added += counts.added;
      turn.lines_removed += counts.removed;
    }
  }
  thin_by_count();
  if (!replaced_.empty()) make_room(0);
}

uint64_t Turns::budget() const {
  struct statvfs disk {};
  check(fstatvfs(directory_.fd().get(), &disk), "measure the disk of {}", directory_.path());
  return disk.f_blocks == 0 ? kTurnBudget
                            : std::min(kTurnBudget, disk.f_bavail * disk.f_frsize / 8);
}

// Turns without changes count least, and then those without a prompt, so that a flood of either
// cannot displace the others.
void Turns::thin_by_count() {
  size_t newer = 0;
  size_t newer_prompts = 0;
  for (Turn& turn : index_.turns | std::views::reverse) {
    if (turn.is_empty()) continue;
    ++newer;
    const size_t rank = has_no_prompt(turn) ? newer : ++newer_prompts;
    if (rank > kRecentTurns && turn.number % kOldTurnStride != 1) drop_checkpoint(turn);
  }
  while (spared_ == 0 && index_.turns.size() > kMaxTurns) {
    const auto recent = index_.turns.end() - kRecentTurns;
    auto victim = std::ranges::find_if(index_.turns.begin(), recent, &Turn::is_empty);
    if (victim == recent) victim = std::find_if(index_.turns.begin(), recent, has_no_prompt);
    if (victim == recent) victim = index_.turns.begin();
    drop_checkpoint(*victim);
    index_.turns.erase(victim);
  }
}

void Turns::make_room(uint64_t bytes) {
  const auto fits = [&] { return states_.disk_bytes() + bytes <= budget(); };
  if (fits()) return;
  sweep();
  for (const bool takes_any : {false, true}) {
    for (Turn& turn : index_.turns) {
      const bool goes_first = has_no_prompt(turn) && turn.number != index_.last_number;
      if (turn.before == 0 || (!takes_any && !goes_first)) continue;
      if (fits()) return;
      drop_checkpoint(turn);
      sweep();
    }
  }
  // A pack stays while any of its files is needed, so the newest state may still hold dead ones.
  if (bytes > 0 && spared_ == 0 && !fits()) states_.contents().sweep({});
}

void Turns::drop_checkpoint(Turn& turn) {
  if (turn.before == 0 || turn.number == spared_) return;
  replaced_.push_back(std::exchange(turn.before, 0));
  remove_file(directory_.fd(), steps_file(turn.number));
}

void Turns::sweep() {
  std::set<StateId> kept = {index_.state};
  workspace::StampSet versions;
  for (const Turn& turn : index_.turns) {
    kept.insert(turn.before);
    for (const workspace::FileStep& step : read_steps(turn.number))
      versions.insert({step.before, step.after});
  }
  states_.sweep(kept, std::move(versions));
}

void Turns::save() {
  std::string index = encode_record(index_);
  if (index == saved_index_) return;
  replace_file(directory_.fd(), kTurnIndexFile, index);
  saved_index_ = std::move(index);
  for (const StateId id : std::exchange(replaced_, {})) {
    if (id == 0 || id == index_.state) continue;
    if (std::ranges::count(index_.turns, id, &Turn::before) == 0) states_.remove(id);
    if (id % kStatesBetweenSweeps == 0) sweep();
  }
}

}  // namespace cordon::state
