#include "workspace/transaction.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/records.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {
namespace {

constexpr const char* kPreparing = "preparing";
constexpr const char* kCommitting = "committing";
constexpr const char* kAborting = "aborting";
constexpr const char* kCommitted = "committed";
constexpr const char* kDone = "done";

void rename_to_free_name(FdRef directory, const std::string& from, const std::string& to,
                         std::string_view subject) {
  if (renameat2(directory.get(), from.c_str(), directory.get(), to.c_str(), RENAME_NOREPLACE) == 0)
    return;
  // NFS rejects RENAME_NOREPLACE with EINVAL.
  if (errno == EINVAL && !stat_entry(directory, to) &&
      renameat(directory.get(), from.c_str(), directory.get(), to.c_str()) == 0) {
    return;
  }
  fail_errno("replace {}", subject);
}

class Transaction {
 public:
  Transaction(FdRef directory, const Journal& journal, const char* phase)
      : directory_(directory), journal_(journal), phase_(phase) {
    for (const std::string& root : journal.roots)
      roots_.push_back(open_without_links(root, kOpenDirectory));
    for (const Fd& root : roots_) trees_.emplace_back(root);
  }

  void prepare(const TransactionWork& work) {
    for (const ModeStep& step : journal_.modes) change_mode(step.location, step.before | S_IRWXU);
    each_step([&](const StepFiles& at) {
      if (at.step.has_new_version) work.build(at.index, at.directory, at.new_temp);
    });
    work.complete();
    flush();
    for (const TreePath& lock : journal_.locks) take_lock(lock);
    verified_ = wall_clock_now();
    work.verify();
    // Reopen the directories, in case one was moved or removed while its new files were being
    // built.
    for (size_t root = 0; root < roots_.size(); ++root) trees_[root] = TreeReader(roots_[root]);
    size_t ready = 0;
    each_step([&](const StepFiles& at) {
      if (at.index != ready++ || !is_as_expected(at) ||
          (at.step.has_new_version && !has(at, at.new_temp))) {
        throw HostChanged(journal_.steps[ready - 1].location.path);
      }
    });
    if (ready < journal_.steps.size()) throw HostChanged(journal_.steps[ready].location.path);
  }

  void commit() {
    enter_phase(kCommitting);
    swap_forward();
  }

  // The user may have kept working after the crash, so steps whose paths have changed are skipped.
  void resume() {
    complete_exchanges();
    each_step([&](const StepFiles& at) {
      const bool waiting = at.step.has_new_version ? has(at, at.new_temp) : has(at, at.name);
      if (!waiting || (has(at, at.old_temp) ? !has(at, at.name) : is_as_expected(at, true))) return;
      warnings.push_back(at.step.location.path + " was changed meanwhile, and is left as it is");
      skipped.insert(at.index);
    });
    swap_forward();
  }

  void finish() {
    each_step([&](const StepFiles& at) {
      tolerate([&] { remove_tree(at.directory, at.new_temp); });
      if (has(at, at.old_temp)) tolerate([&] { save_old_version(at); });
    });
    release(&ModeStep::after);
    enter_phase(kDone);
  }

  void roll_back() {
    if (phase_ != kPreparing) {
      if (phase_ != kAborting) enter_phase(kAborting);
      complete_exchanges();
      each_step([&](const StepFiles& at) {
        if (skipped.contains(at.index)) return;
        if (at.step.has_new_version && !has(at, at.new_temp) && has(at, at.name)) {
          rename_to_free_name(at.directory, at.name, at.new_temp, at.step.location.path);
        }
        if (has(at, at.old_temp))
          rename_to_free_name(at.directory, at.old_temp, at.name, at.step.location.path);
      });
      flush();
      // Change phase before deleting the new versions: in the later phases, recovery takes a
      // missing ".new" file to mean that it was renamed into place.
      enter_phase(kPreparing);
    }
    each_step([&](const StepFiles& at) { remove_tree(at.directory, at.new_temp); });
    release(&ModeStep::before);
  }

  std::vector<std::string> warnings;
  std::set<size_t> skipped;

 private:
  struct StepFiles {
    size_t index;
    const Step& step;
    FdRef directory;
    std::string name;
    std::string new_temp;
    std::string old_temp;
  };

  // Skips steps whose parent directory no longer exists.
  template <typename Action>
  void each_step(const Action& action) {
    for (size_t index = 0; index < journal_.steps.size(); ++index) {
      const Step& step = journal_.steps[index];
      const Fd& directory = trees_.at(step.location.root).directory(parent_of(step.location.path));
      if (!directory) continue;
      const std::string stem = fmt::format(".cordon-{}-{}", journal_.id, index);
      action(StepFiles{index, step, directory, std::string(base_name(step.location.path)),
                       stem + ".new", stem + ".old"});
    }
  }

  // Turns permanent clean-up errors into warnings. Errors that may go away, such as ENOSPC, are
  // rethrown so that recovery retries.
  template <typename Action>
  void tolerate(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      const int code = error.code();
      if (code != EPERM && code != EACCES && code != EBUSY && code != ELOOP) throw;
      warnings.emplace_back(error.what());
    }
  }

  static bool has(const StepFiles& at, const std::string& name) {
    return stat_entry(at.directory, name).has_value();
  }

  // Renaming one hard link updates the ctime of all of them, so `after_renames` ignores the ctime.
  static bool is_as_expected(const StepFiles& at, bool after_renames = false) {
    Stamp now = Stamp::of(stat_entry(at.directory, at.name));
    if (after_renames) now.changed = at.step.old.changed;
    return now == at.step.old;
  }

  // Whether the old version, which has been moved aside, is still the one that was checked.
  [[nodiscard]] bool is_old_untouched(const StepFiles& at) const {
    const std::optional<Stat> status = stat_entry(at.directory, at.old_temp);
    Stamp now = Stamp::of(status);
    now.changed = at.step.old.changed;
    if (now != at.step.old) return false;
    if (!now.is_directory()) return true;
    const auto is_written = [this](const Stat& each) {
      return nanoseconds(each.st_ctim) > verified_ && nanoseconds(each.st_mtim) > verified_ &&
             nanoseconds(each.st_mtim) <= nanoseconds(each.st_ctim);
    };
    bool is_touched = is_written(status.value_or(Stat{}));
    walk_tree(open_own(at.directory, at.old_temp, kOpenDirectory),
              [&](FdRef, const std::string&, const std::string&, const Stat& each) {
                return !(is_touched |= is_written(each));
              });
    return !is_touched;
  }

  // An exchange leaves the old version under the new one's temporary name.
  void complete_exchanges() {
    each_step([&](const StepFiles& at) {
      const std::optional<Stat> status = stat_entry(at.directory, at.new_temp);
      if (status && at.step.old.inode == status->st_ino && !has(at, at.old_temp))
        rename_to_free_name(at.directory, at.new_temp, at.old_temp, at.step.location.path);
    });
  }

  // A file is exchanged, so that its name never lacks one. Returns false if the user has just made
  // or removed the path.
  bool swap(const StepFiles& at) {
    const int directory = at.directory.get();
    const std::string& path = at.step.location.path;
    const bool has_old_to_move = at.step.old.exists() && !has(at, at.old_temp);
    if (has_old_to_move && at.step.has_new_version && !at.step.old.is_directory() &&
        renameat2(directory, at.new_temp.c_str(), directory, at.name.c_str(), RENAME_EXCHANGE) ==
            0) {
      rename_to_free_name(at.directory, at.new_temp, at.old_temp, path);
      return true;
    }
    try {
      if (has_old_to_move) rename_to_free_name(at.directory, at.name, at.old_temp, path);
      if (at.step.has_new_version) rename_to_free_name(at.directory, at.new_temp, at.name, path);
      return true;
    } catch (const Error& error) {
      if (error.code() != EEXIST && error.code() != ENOENT) throw;
      return false;
    }
  }

  // An editor may have saved the old version just before the swap, or through a descriptor that it
  // had open. The new versions have mtimes from before the transaction began.
  void take_back_if_edited(const StepFiles& at) {
    constexpr int64_t kSpreadOfTimes = 2'000'000;
    if (skipped.contains(at.index) || !at.step.old.exists() || !has(at, at.old_temp) ||
        is_old_untouched(at))
      return;
    const Stamp placed = Stamp::of(stat_entry(at.directory, at.name));
    if (placed.exists() &&
        (!at.step.has_new_version || placed.modified > journal_.time + kSpreadOfTimes)) {
      warnings.push_back(fmt::format(
          "{} was saved twice meanwhile; the first is kept as undo/{}/{} in the state directory",
          at.step.location.path, journal_.id, old_name(at)));
      return;
    }
    if (placed.exists())
      rename_to_free_name(at.directory, at.name, at.new_temp, at.step.location.path);
    rename_to_free_name(at.directory, at.old_temp, at.name, at.step.location.path);
    skipped.insert(at.index);
  }

  void swap_forward() {
    each_step([&](const StepFiles& at) {
      if (skipped.contains(at.index) || !has(at, at.step.has_new_version ? at.new_temp : at.name))
        return;
      if (!swap(at)) skipped.insert(at.index);
      take_back_if_edited(at);
    });
    flush();
    const size_t known = skipped.size();
    each_step([&](const StepFiles& at) { take_back_if_edited(at); });
    bool must_flush = skipped.size() > known;
    // Old versions on another file system must be copied. Do that before the commit point, while
    // ENOSPC can still roll everything back.
    const dev_t own_device = stat_of(directory_).st_dev;
    each_step([&](const StepFiles& at) {
      if (stat_of(at.directory).st_dev == own_device || !has(at, at.old_temp)) return;
      copy_old(at);
      must_flush = true;
    });
    if (must_flush) flush();
    enter_phase(kCommitted);
  }

  static std::string old_name(const StepFiles& at) { return fmt::format("old/{}", at.index); }

  void copy_old(const StepFiles& at) {
    if (stat_entry(directory_, old_name(at))) return;
    remove_tree(directory_, "part");
    copy_tree(at.directory, at.old_temp, directory_, "part");
    move_tree(directory_, "part", old_name(at));
  }

  // Renaming a directory to a different parent needs write permission on the directory itself.
  void move_tree(FdRef from, const std::string& name, const std::string& target) {
    const auto move = [&] {
      return renameat(from.get(), name.c_str(), directory_.get(), target.c_str());
    };
    if (move() == 0) return;
    if (errno != EACCES) fail_errno("keep the old version of {}", name);
    const Fd entry = open_beneath(from, name, O_PATH);
    const mode_t mode = stat_of(entry).st_mode;
    set_mode(entry, mode | S_IWUSR, name);
    const int moved = move();
    set_mode(entry, mode, name);
    check(moved, "keep the old version of {}", name);
  }

  void save_old_version(const StepFiles& at) {
    try {
      if (!stat_entry(directory_, old_name(at)))
        return move_tree(at.directory, at.old_temp, old_name(at));
    } catch (const Error&) {
      copy_old(at);
      check(syncfs(directory_.get()), "flush the undo data");
    }
    remove_tree(at.directory, at.old_temp);
  }

  void change_mode(const TreePath& location, mode_t mode) {
    const Fd& directory = trees_.at(location.root).directory(location.path);
    if (directory && (stat_of(directory).st_mode & ALLPERMS) != (mode & ALLPERMS)) {
      set_mode(directory, mode, location.path);
    }
  }

  // The lock is a symlink whose target names the transaction, so taking it and recording its owner
  // is atomic.
  void take_lock(const TreePath& lock) {
    const Fd& directory = trees_.at(lock.root).directory(parent_of(lock.path));
    if (!directory) return;
    const std::string name(base_name(lock.path));
    // Retry, because editors run `git status` periodically, which briefly takes index.lock.
    constexpr int kAttempts = 100;
    for (int attempt = 1; symlinkat(lock_text().c_str(), directory.get(), name.c_str()) < 0;
         ++attempt) {
      if (errno != EEXIST) fail_errno("take git's lock {}", lock.path);
      if (attempt == kAttempts)
        fail("git is busy: {} exists; try again when it is done", lock.path);
      usleep(10'000);
    }
  }

  [[nodiscard]] std::string lock_text() const { return "cordon-" + journal_.id; }

  void release(uint32_t ModeStep::*mode) {
    for (const TreePath& lock : journal_.locks) {
      const Fd& directory = trees_.at(lock.root).directory(parent_of(lock.path));
      const std::string name(base_name(lock.path));
      if (directory && try_read_link(directory, name) == lock_text()) remove_file(directory, name);
    }
    for (const ModeStep& step : journal_.modes | std::views::reverse) {
      tolerate([&] { change_mode(step.location, step.*mode); });
    }
  }

  void flush() {
    std::map<dev_t, Fd> filesystems;
    filesystems[stat_of(directory_).st_dev] = duplicate(directory_);
    each_step([&](const StepFiles& at) {
      Fd& known = filesystems[stat_of(at.directory).st_dev];
      if (!known) known = open_own(at.directory, "", kOpenDirectory);
    });
    for (const auto& [device, directory] : filesystems)
      check(syncfs(directory.get()), "flush to the disk");
  }

  void enter_phase(const char* phase) {
    check(renameat(directory_.get(), phase_.c_str(), directory_.get(), phase),
          "advance the journal");
    phase_ = phase;
    check(fsync(directory_.get()), "flush the journal");
  }

  FdRef directory_;
  const Journal& journal_;
  std::string phase_;
  std::vector<Fd> roots_;
  std::vector<TreeReader> trees_;
  int64_t verified_ = INT64_MAX;  // when the old versions were last checked
};

void write_journal(FdRef directory, const Journal& journal) {
  make_directory(directory, "old", S_IRWXU);
  create_file(directory, "draft", encode_journal(journal), 0600);
  check(fsync(open_file(directory, "draft", O_RDONLY).get()), "flush the journal");
  check(renameat(directory.get(), "draft", directory.get(), kPreparing), "write the journal");
  check(fsync(directory.get()), "flush the journal");
}

}  // namespace

std::vector<std::string> run_transaction(FdRef directory, const Journal& journal,
                                         const TransactionWork& work) {
  write_journal(directory, journal);
  Transaction transaction(directory, journal, kPreparing);
  try {
    transaction.prepare(work);
    transaction.commit();
  } catch (const std::exception&) {
    transaction.roll_back();
    throw;
  }
  std::ranges::for_each(transaction.skipped, work.on_skipped);
  transaction.finish();
  return std::move(transaction.warnings);
}

Recovery recover_transaction(FdRef directory) {
  for (const char* phase : {kDone, kCommitted, kCommitting, kAborting, kPreparing}) {
    if (!stat_entry(directory, phase)) continue;
    Recovery recovery{phase != kAborting && phase != kPreparing,
                      decode_journal(read_file(directory, phase))};
    if (phase == kDone) return recovery;
    Transaction transaction(directory, recovery.journal, phase);
    try {
      if (phase == kCommitting) transaction.resume();
    } catch (const Error&) {
      recovery.completed = false;
    }
    recovery.completed ? transaction.finish() : transaction.roll_back();
    recovery.warnings = std::move(transaction.warnings);
    return recovery;
  }
  return {};
}

std::optional<Journal> read_journal(FdRef directory) {
  if (!stat_entry(directory, kDone)) return std::nullopt;
  return decode_journal(read_file(directory, kDone));
}

void make_parents_writable(Journal& journal) {
  const auto key = [](const TreePath& location) {
    return fmt::format("{}/{}", location.root, location.path);
  };
  std::map<std::string, ModeStep, PathOrder> modes;
  for (const ModeStep& step : journal.modes) modes[key(step.location)] = step;
  std::string last;
  for (const Step& step : journal.steps) {
    const TreePath directory{step.location.root, std::string(parent_of(step.location.path))};
    if (std::exchange(last, key(directory)) == key(directory)) continue;
    const Fd root = open_without_links(journal.roots.at(directory.root), kOpenDirectory);
    const std::optional<Stat> status = TreeReader(root).stat(directory.path);
    if (!status || !S_ISDIR(status->st_mode)) throw HostChanged(directory.path);
    if (status->st_uid == geteuid() && (status->st_mode & S_IRWXU) != S_IRWXU) {
      modes.try_emplace(last, ModeStep{directory, status->st_mode, status->st_mode});
    }
  }
  journal.modes.clear();
  for (auto& [path, step] : modes) journal.modes.push_back(std::move(step));
}

}  // namespace cordon::workspace
