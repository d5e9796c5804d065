// The transactions recorded in the state directory: unfinished ones in "applying", and finished
// ones, with the files that they replaced, in "undo".
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "workspace/transaction.h"

namespace cordon::workspace {

// Receives a one-line notice for the user.
using Notify = std::function<void(const std::string& line)>;

class Ledger {
 public:
  // Waits until no other transaction is running, then recovers any that a crash interrupted.
  Ledger(FdRef state, const Notify& notify);

  // Recovery for commands that start no transaction. Does nothing if another process has the lock.
  static void recover_if_needed(FdRef state, const Notify& notify);

  // Whether the ledger's directories exist. If not, the constructor needs disk space to create
  // them.
  static bool exists(FdRef state);

  // The workspaces of all transactions, finished or not. Takes no lock.
  static std::set<std::string> workspaces(FdRef state);
  // Lets `edit` change each journal, without first recovering the unfinished ones.
  static void edit_journals(FdRef state, const Notify& notify,
                            const std::function<void(Journal& journal)>& edit);

  // Runs a transaction, and sets the id and time of `journal`. `work` receives the transaction's
  // directory.
  void run(Journal& journal, const std::function<TransactionWork(FdRef directory)>& work);

  // Finished transactions, oldest first.
  [[nodiscard]] std::vector<Journal> history() const;
  [[nodiscard]] Fd directory_of(const Journal& journal) const;
  [[nodiscard]] std::vector<std::string> ids_before(int64_t time) const;
  void forget(const std::string& id);

 private:
  Ledger(FdRef state, const Notify& notify, bool wait);
  void recover();
  void archive(const std::string& id);

  Notify notify_;
  Fd pending_;  // locked with flock
  Fd finished_;
  bool is_stuck_ = false;
};

// Locks a host tree against transactions that use another state directory, such as root's.
Fd lock_tree(const std::string& path, const Notify& notify);

}  // namespace cordon::workspace
