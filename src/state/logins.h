// The login that a profile's sandboxes share. Each sandbox has a copy of the login's files in its
// private home while it runs, and the state directory has the version that counts.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "state/private_home.h"
#include "sys/poller.h"
#include "workspace/ledger.h"

namespace cordon::state {

// In a sandbox's directory: the login files that its home may hold.
inline constexpr const char* kLoginFilesList = "login-files";

// The key with which the gateway seals the tokens of the plan's login. It is made on first use.
std::string login_key(const plan::Plan& plan);

// Returns whether there was such a login. Throws if a running sandbox has it.
bool remove_login(FdRef state_directory, const std::string& name);

// While it exists, the running sandbox's copy of the login counts for nothing, and is then
// replaced. A rollback would otherwise spread tokens that have since been refreshed.
Fd distrust_login_files(FdRef sandbox);

class SharedLogin {
 public:
  // Replaces the real tokens in a file's text by sealed ones.
  using Seal = std::function<std::string(const std::string& text)>;

  // Takes the login of an earlier run out of the home, and puts the plan's there.
  SharedLogin(const plan::Plan& plan, FdRef sandbox, const Seal& seal, workspace::Notify notify);

  // These two keep the copies of all running sandboxes alike, as a refresh makes the old tokens
  // void.
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const { return due_; }
  // Stores the last changes, and takes the login out of the home. Call once the sandbox has ended.
  void finish();

 private:
  struct File {
    policy::HomeFile name;
    std::string base;  // the content that the home and the store last had in common
    Json defaults;     // the values of its keys in the user's imported settings
  };

  void migrate(const File& file, const Seal& seal);
  void deliver(File& file, const std::string& content);
  void exchange(File& file);
  void exchange_all();
  void start_watching();
  [[nodiscard]] std::string stored(const File& file) const;

  const std::string name_;
  const bool has_shared_home_;
  const FdRef sandbox_;
  const workspace::Notify notify_;
  std::optional<PrivateHome> home_;
  std::string old_home_;
  Fd store_;
  Fd in_use_;
  Fd list_;
  std::vector<File> files_;
  Fd events_;
  std::optional<Clock::time_point> due_;
};

}  // namespace cordon::state
