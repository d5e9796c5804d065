#include "workspace/ledger.h"

#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/tree.h"
#include "workspace/records.h"

namespace cordon::workspace {
namespace {

constexpr const char* kPending = "applying";
constexpr const char* kFinished = "undo";

Fd open_or_make(FdRef state, const char* name) {
  make_directory(state, name, S_IRWXU);
  return open_file(state, name, kOpenDirectory);
}

bool lock_directory(FdRef directory, bool wait, const Notify& notify) {
  if (flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_errno("take a lock");
  if (!wait) return false;
  notify("waiting for another apply or undo to finish");
  lock_exclusively(directory, "the ledger");
  return true;
}

bool recover_now(FdRef directory) {
  try {
    return recover_transaction(directory).completed;
  } catch (const Error& error) {
    fail("{}; the next Cordon command will complete the transaction or roll it back", error.what());
  }
}

// A journal is named after its transaction's phase. Skips those that cannot be read.
void each_journal(FdRef state,
                  const std::function<void(FdRef directory, const char* name, Journal&)>& visit) {
  for (const char* list : {kPending, kFinished}) {
    const Fd all = try_open(state, list, kOpenDirectory);
    for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
      const Fd directory = try_open(all, entry.name, kOpenDirectory);
      for (const char* name : {"done", "committed", "committing", "aborting", "preparing"}) {
        const std::optional<std::string> bytes = try_read_file(directory, name);
        if (!bytes) continue;
        Journal journal;
        try {
          journal = decode_journal(*bytes);
        } catch (const Error&) {
          break;
        }
        if (!journal.roots.empty()) visit(directory, name, journal);
        break;
      }
    }
  }
}

}  // namespace

Ledger::Ledger(FdRef state, const Notify& notify) : Ledger(state, notify, true) {}

Ledger::Ledger(FdRef state, const Notify& notify, bool wait)
    : notify_(notify),
      pending_(open_or_make(state, kPending)),
      finished_(open_or_make(state, kFinished)) {
  if (lock_directory(pending_, wait, notify)) recover();
}

void Ledger::recover_if_needed(FdRef state, const Notify& notify) {
  const Fd pending = try_open(state, kPending, kOpenDirectory);
  if (pending && !list_directory(pending, 1).empty()) const Ledger recovering(state, notify, false);
}

bool Ledger::exists(FdRef state) { return stat_entry(state, kFinished).has_value(); }

std::set<std::string> Ledger::workspaces(FdRef state) {
  std::set<std::string> paths;
  each_journal(state,
               [&](FdRef, const char*, Journal& journal) { paths.insert(journal.roots.front()); });
  return paths;
}

void Ledger::edit_journals(FdRef state, const Notify& notify,
                           const std::function<void(Journal& journal)>& edit) {
  const Fd pending = try_open(state, kPending, kOpenDirectory);
  if (!pending) return;
  lock_directory(pending, true, notify);
  each_journal(state, [&](FdRef directory, const char* name, Journal& journal) {
    const std::string before = encode_journal(journal);
    edit(journal);
    if (const std::string after = encode_journal(journal); after != before)
      replace_file_durably(directory, name, after);
  });
}

void Ledger::recover() {
  for (const DirectoryEntry& entry : list_directory(pending_)) {
    Recovery recovery;
    try {
      recovery = recover_transaction(open_file(pending_, entry.name, kOpenDirectory));
    } catch (const Error& error) {
      // Do not throw: other commands must still work, as they may be needed to free disk space. A
      // missing workspace (ENOENT) does not block transactions in other workspaces.
      is_stuck_ |= error.code() != ENOENT;
      notify_(fmt::format("an interrupted apply cannot be finished yet: {}", error.what()));
      continue;
    }
    recovery.completed ? archive(entry.name) : remove_tree(pending_, entry.name);
    if (recovery.journal.roots.empty()) continue;
    notify_(fmt::format(
        "{} an interrupted {} in {}", recovery.completed ? "completed" : "rolled back",
        recovery.journal.undoes.empty() ? "apply" : "undo", recovery.journal.roots.front()));
    for (const std::string& warning : recovery.warnings) notify_(warning);
  }
}

void Ledger::archive(const std::string& id) {
  check(renameat(pending_.get(), id.c_str(), finished_.get(), id.c_str()), "keep the undo data");
}

void Ledger::run(Journal& journal, const std::function<TransactionWork(FdRef directory)>& work) {
  if (is_stuck_) fail("cannot apply or undo until the interrupted apply is finished");
  journal.time = wall_clock_now();
  // The history is sorted by id, so ids must increase even if the clock is set back.
  uint64_t number = journal.time;
  for (const DirectoryEntry& entry : list_directory(finished_)) {
    number = std::max(number, parse_number<uint64_t>(entry.name, 16).value_or(0) + 1);
  }
  journal.id = fmt::format("{:016x}", number);
  const Fd directory = open_or_make(pending_, journal.id.c_str());
  try {
    check(fsync(pending_.get()), "flush the journal");
    for (const std::string& warning : run_transaction(directory, journal, work(directory)))
      notify_(warning);
  } catch (const std::exception&) {
    // A transaction can still be completed only if it failed after its last rename.
    if (!recover_now(directory)) {
      remove_tree(pending_, journal.id);
      throw;
    }
  }
  archive(journal.id);
}

std::vector<Journal> Ledger::history() const {
  std::vector<Journal> journals;
  for (const DirectoryEntry& entry : list_directory(finished_)) {
    const Fd directory = open_file(finished_, entry.name, kOpenDirectory);
    if (std::optional<Journal> journal = read_journal(directory))
      journals.push_back(std::move(*journal));
  }
  return journals;
}

Fd Ledger::directory_of(const Journal& journal) const {
  return open_file(finished_, journal.id, kOpenDirectory);
}

std::vector<std::string> Ledger::ids_before(int64_t time) const {
  std::vector<std::string> ids;
  for (DirectoryEntry& entry : list_directory(finished_)) {
    if (parse_number<int64_t>(entry.name, 16).value_or(time) < time)
      ids.push_back(std::move(entry.name));
  }
  return ids;
}

// Removing the journal first takes the transaction out of the history, even if the rest is
// interrupted.
void Ledger::forget(const std::string& id) {
  remove_file(finished_, join(id, "done"));
  remove_tree(finished_, id);
}

Fd lock_tree(const std::string& path, const Notify& notify) {
  Fd tree = open_without_links(path, kOpenDirectory);
  lock_directory(tree, true, notify);
  return tree;
}

}  // namespace cordon::workspace
