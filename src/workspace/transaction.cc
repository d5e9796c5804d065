#include "workspace/transaction.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/path.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/records.h"
#include "workspace/tree_reader.h"

namespace cordon {
namespace {

constexpr const char* kPreparing = "preparing";
constexpr const char* kCommitting = "committing";
constexpr const char* kAborting = "aborting";
constexpr const char* kCommitted = "committed";
constexpr const char* kDone = "done";

void rename_to_free_name(FdRef folder, const std::string& from, const std::string& to,
                         std::string_view subject) {
  if (renameat2(folder.get(), from.c_str(), folder.get(), to.c_str(), RENAME_NOREPLACE) == 0)
    return;
  // NFS rejects RENAME_NOREPLACE with EINVAL.
  if (errno == EINVAL && !stat_entry(folder, to) &&
      renameat(folder.get(), from.c_str(), folder.get(), to.c_str()) == 0) {
    return;
  }
  fail_errno("replace {}", subject);
}

class Transaction {
 public:
  Transaction(FdRef folder, const Journal& journal, const char* phase)
      : folder_(folder), journal_(journal), phase_(phase) {
    for (const std::string& root : journal.roots)
      roots_.push_back(open_without_links(root, kOpenFolder));
    for (const Fd& root : roots_) trees_.emplace_back(root);
  }

  void prepare(const TransactionWork& work) {
    for (const ModeStep& step : journal_.modes) change_mode(step.spot, step.before | S_IRWXU);
    each_step([&](const Place& at) {
      if (at.step.places) work.build(at.index, at.folder, at.fresh);
    });
    flush();
    for (const Spot& lock : journal_.locks) take_lock(lock);
    work.verify();
    // Reopen the directories, in case one was moved or removed while its new files were being
    // built.
    for (size_t root = 0; root < roots_.size(); ++root) trees_[root] = TreeReader(roots_[root]);
    size_t ready = 0;
    each_step([&](const Place& at) {
      if (at.index != ready++ || !is_as_expected(at) || (at.step.places && !has(at, at.fresh))) {
        throw HostMoved(journal_.steps[ready - 1].spot.path);
      }
    });
    if (ready < journal_.steps.size()) throw HostMoved(journal_.steps[ready].spot.path);
  }

  void commit() {
    enter(kCommitting);
    swap_forward();
  }

  // The user may have kept working after the crash, so steps whose paths have changed are skipped.
  void resume() {
    each_step([&](const Place& at) {
      const bool waiting = at.step.places ? has(at, at.fresh) : has(at, at.name);
      if (!waiting || (has(at, at.aside) ? !has(at, at.name) : is_as_expected(at, true))) return;
      warnings.push_back(at.step.spot.path + " was changed meanwhile, and is left as it is");
      skipped_.push_back(at.index);
    });
    swap_forward();
  }

  void finish() {
    each_step([&](const Place& at) {
      tolerate([&] { remove_tree(at.folder, at.fresh); });
      if (has(at, at.aside)) tolerate([&] { retire(at); });
    });
    release(&ModeStep::after);
    enter(kDone);
  }

  void roll_back() {
    if (phase_ != kPreparing) {
      if (phase_ != kAborting) enter(kAborting);
      each_step([&](const Place& at) {
        if (at.step.places && !has(at, at.fresh) && has(at, at.name)) {
          rename_to_free_name(at.folder, at.name, at.fresh, at.step.spot.path);
        }
        if (has(at, at.aside)) rename_to_free_name(at.folder, at.aside, at.name, at.step.spot.path);
      });
      flush();
      // Change phase before deleting the new versions: in the later phases, recovery takes a
      // missing ".new" file to mean that it was renamed into place.
      enter(kPreparing);
    }
    each_step([&](const Place& at) { remove_tree(at.folder, at.fresh); });
    release(&ModeStep::before);
  }

  std::vector<std::string> warnings;

 private:
  struct Place {
    size_t index;
    const Step& step;
    FdRef folder;
    std::string name;
    std::string fresh;
    std::string aside;
  };

  // Skips steps whose parent directory no longer exists.
  template <typename Action>
  void each_step(const Action& action) {
    for (size_t index = 0; index < journal_.steps.size(); ++index) {
      const Step& step = journal_.steps[index];
      const Fd& folder = trees_.at(step.spot.root).folder(parent_of(step.spot.path));
      if (!folder) continue;
      const std::string stem = fmt::format(".cordon-{}-{}", journal_.id, index);
      action(Place{index, step, folder, std::string(name_of(step.spot.path)), stem + ".new",
                   stem + ".old"});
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

  static bool has(const Place& at, const std::string& name) {
    return stat_entry(at.folder, name).has_value();
  }

  // Renaming one hard link updates the ctime of all of them, so `after_renames` ignores the ctime.
  static bool is_as_expected(const Place& at, bool after_renames = false) {
    Stamp now = Stamp::of(stat_entry(at.folder, at.name));
    if (after_renames) now.changed = at.step.old.changed;
    return now == at.step.old;
  }

  void swap_forward() {
    each_step([&](const Place& at) {
      if (std::ranges::binary_search(skipped_, at.index)) return;
      if (!has(at, at.step.places ? at.fresh : at.name)) return;
      if (at.step.old.exists() && !has(at, at.aside)) {
        rename_to_free_name(at.folder, at.name, at.aside, at.step.spot.path);
      }
      if (at.step.places) rename_to_free_name(at.folder, at.fresh, at.name, at.step.spot.path);
    });
    // Old versions on another file system must be copied. Do that before the commit point, while
    // ENOSPC can still roll everything back.
    const dev_t own_device = stat_of(folder_).st_dev;
    each_step([&](const Place& at) {
      if (has(at, at.aside) && stat_of(at.folder).st_dev != own_device) copy_old(at);
    });
    flush();
    enter(kCommitted);
  }

  static std::string old_name(const Place& at) { return fmt::format("old/{}", at.index); }

  void copy_old(const Place& at) {
    if (stat_entry(folder_, old_name(at))) return;
    remove_tree(folder_, "part");
    copy_tree(at.folder, at.aside, folder_, "part");
    move_tree(folder_, "part", old_name(at));
  }

  // Renaming a directory to a different parent needs write permission on the directory itself.
  void move_tree(FdRef from, const std::string& name, const std::string& target) {
    const auto move = [&] {
      return renameat(from.get(), name.c_str(), folder_.get(), target.c_str());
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

  void retire(const Place& at) {
    try {
      if (!stat_entry(folder_, old_name(at))) return move_tree(at.folder, at.aside, old_name(at));
    } catch (const Error&) {
      copy_old(at);
      check(syncfs(folder_.get()), "flush the undo data");
    }
    remove_tree(at.folder, at.aside);
  }

  void change_mode(const Spot& spot, mode_t mode) {
    const Fd& folder = trees_.at(spot.root).folder(spot.path);
    if (folder && (stat_of(folder).st_mode & ALLPERMS) != (mode & ALLPERMS)) {
      set_mode(folder, mode, spot.path);
    }
  }

  // The lock is a symlink whose target names the transaction, so taking it and recording its owner
  // is atomic.
  void take_lock(const Spot& lock) {
    const Fd& folder = trees_.at(lock.root).folder(parent_of(lock.path));
    if (!folder) return;
    const std::string name(name_of(lock.path));
    // Retry, because editors run `git status` periodically, which briefly takes index.lock.
    constexpr int kAttempts = 100;
    for (int attempt = 1; symlinkat(lock_text().c_str(), folder.get(), name.c_str()) < 0;
         ++attempt) {
      if (errno != EEXIST) fail_errno("take git's lock {}", lock.path);
      if (attempt == kAttempts)
        fail("git is busy: {} exists; try again when it is done", lock.path);
      usleep(10'000);
    }
  }

  [[nodiscard]] std::string lock_text() const { return "cordon-" + journal_.id; }

  void release(uint32_t ModeStep::*mode) {
    for (const Spot& lock : journal_.locks) {
      const Fd& folder = trees_.at(lock.root).folder(parent_of(lock.path));
      const std::string name(name_of(lock.path));
      if (folder && try_read_link(folder, name) == lock_text()) remove_file(folder, name);
    }
    for (const ModeStep& step : journal_.modes | std::views::reverse) {
      tolerate([&] { change_mode(step.spot, step.*mode); });
    }
  }

  void flush() {
    std::map<dev_t, Fd> filesystems;
    filesystems[stat_of(folder_).st_dev] = duplicate(folder_);
    each_step([&](const Place& at) {
      Fd& known = filesystems[stat_of(at.folder).st_dev];
      if (!known) known = open_own(at.folder, "", kOpenFolder);
    });
    for (const auto& [device, folder] : filesystems)
      check(syncfs(folder.get()), "flush to the disk");
  }

  void enter(const char* phase) {
    check(renameat(folder_.get(), phase_.c_str(), folder_.get(), phase), "advance the journal");
    phase_ = phase;
    check(fsync(folder_.get()), "flush the journal");
  }

  FdRef folder_;
  const Journal& journal_;
  std::string phase_;
  std::vector<Fd> roots_;
  std::vector<TreeReader> trees_;
  std::vector<size_t> skipped_;
};

void write_journal(FdRef folder, const Journal& journal) {
  make_folder(folder, "old", S_IRWXU);
  create_file(folder, "draft", encode_journal(journal), 0600);
  check(fsync(open_file(folder, "draft", O_RDONLY).get()), "flush the journal");
  check(renameat(folder.get(), "draft", folder.get(), kPreparing), "write the journal");
  check(fsync(folder.get()), "flush the journal");
}

}  // namespace

std::vector<std::string> run_transaction(FdRef folder, const Journal& journal,
                                         const TransactionWork& work) {
  write_journal(folder, journal);
  Transaction transaction(folder, journal, kPreparing);
  try {
    transaction.prepare(work);
    transaction.commit();
  } catch (const std::exception&) {
    transaction.roll_back();
    throw;
  }
  transaction.finish();
  return std::move(transaction.warnings);
}

Recovery recover_transaction(FdRef folder) {
  for (const char* phase : {kDone, kCommitted, kCommitting, kAborting, kPreparing}) {
    if (!stat_entry(folder, phase)) continue;
    Recovery recovery{phase != kAborting && phase != kPreparing,
                      decode_journal(read_file(folder, phase))};
    if (phase == kDone) return recovery;
    Transaction transaction(folder, recovery.journal, phase);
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

std::optional<Journal> read_journal(FdRef folder) {
  if (!stat_entry(folder, kDone)) return std::nullopt;
  return decode_journal(read_file(folder, kDone));
}

void open_up_folders(Journal& journal) {
  const auto key = [](const Spot& spot) { return fmt::format("{}/{}", spot.root, spot.path); };
  std::map<std::string, ModeStep, PathOrder> modes;
  for (const ModeStep& step : journal.modes) modes[key(step.spot)] = step;
  std::string last;
  for (const Step& step : journal.steps) {
    const Spot folder{step.spot.root, std::string(parent_of(step.spot.path))};
    if (std::exchange(last, key(folder)) == key(folder)) continue;
    const Fd root = open_without_links(journal.roots.at(folder.root), kOpenFolder);
    const std::optional<Stat> status = TreeReader(root).stat(folder.path);
    if (!status || !S_ISDIR(status->st_mode)) throw HostMoved(folder.path);
    if (status->st_uid == geteuid() && (status->st_mode & S_IRWXU) != S_IRWXU) {
      modes.try_emplace(last, ModeStep{folder, status->st_mode, status->st_mode});
    }
  }
  journal.modes.clear();
  for (auto& [path, step] : modes) journal.modes.push_back(std::move(step));
}

}  // namespace cordon
