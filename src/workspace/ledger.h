// The state folder's record of transactions: those under way in "applying", and finished ones, with
// what they replaced, in "undo".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "workspace/transaction.h"

namespace cordon {

// Takes one line of Cordon's own words for the user.
using Notify = std::function<void(const std::string& line)>;

class Ledger {
 public:
  // Waits until no other transaction is under way, and then deals with what a crash left.
  Ledger(FdRef state, const Notify& notify);

  // The same for a command that makes none itself: quick, and it does not wait.
  static void recover_if_needed(FdRef state, const Notify& notify);

  // Whether there has ever been a transaction. If not, the constructor needs disk space.
  static bool exists(FdRef state);

  // Gives `journal` its id and time. `work` gets the transaction's own folder.
  void run(Journal& journal, const std::function<TransactionWork(FdRef folder)>& work);

  // Finished transactions, oldest first.
  [[nodiscard]] std::vector<Journal> history() const;
  [[nodiscard]] Fd folder_of(const Journal& journal) const;
  [[nodiscard]] std::vector<std::string> ids_before(int64_t time) const;
  void forget(const std::string& id);

 private:
  Ledger(FdRef state, const Notify& notify, bool wait);
  void recover();
  void archive(const std::string& id);

  Notify notify_;
  Fd pending_;  // locked
  Fd finished_;
  bool is_stuck_ = false;
};

// Keeps transactions with another state folder, such as root's, out of a tree.
Fd lock_tree(const std::string& path, const Notify& notify);

}  // namespace cordon
