// A process that starts sandboxes and works on their stored files, for a front end that has threads
// and so cannot fork. It alone holds the policies, so what it is asked for cannot widen one.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "client/live.h"
#include "runtime/run.h"

namespace cordon {

// One run of a sandbox. Once it has stopped, the user may start another of that name.
struct OwnRun {
  std::string name;
  uint32_t supervisor = 0;
  static auto fields(auto& self) { return std::tie(self.name, self.supervisor); }
};

// What a front end needs to know of a plan.
struct Started {
  OwnRun run;
  std::string backend;
  std::string workspace;
  std::string workdir;
  bool has_fixed_workdir = false;
  std::string home;
  std::string user;
  uint64_t memory = 0;  // these are 0 without a limit
  uint64_t cpus = 0;
  uint64_t stored = 0;  // at its first start; what is beyond that counts against --disk
  static auto fields(auto& self) {
    return std::tie(self.run, self.backend, self.workspace, self.workdir, self.has_fixed_workdir,
                    self.home, self.user, self.memory, self.cpus, self.stored);
  }
};

struct ListedChange {
  std::string status;
  std::string path;
  std::string risk;
  std::string conflict;
  static auto fields(auto& self) {
    return std::tie(self.status, self.path, self.risk, self.conflict);
  }
};

struct Review {
  std::vector<ListedChange> changes;
  uint64_t unlisted = 0;
  uint64_t ignored = 0;  // by git; these are not listed
  std::vector<std::string> refs;
  std::string patch;
  bool is_cut = false;
  std::vector<std::string> checkpoints;
  static auto fields(auto& self) {
    return std::tie(self.changes, self.unlisted, self.ignored, self.refs, self.patch, self.is_cut,
                    self.checkpoints);
  }
};

struct Reason {
  std::string access;
  std::string reason;
  std::string remedy;
  static auto fields(auto& self) { return std::tie(self.access, self.reason, self.remedy); }
};

namespace errand {

struct Start {
  using Answer = Started;
  std::string policy;
  std::string name;           // empty: as the policy's request says
  uint64_t milliseconds = 0;  // that have been used of its --timeout
  uint64_t stored = 0;        // as its first start gave it
  static auto fields(auto& self) {
    return std::tie(self.policy, self.name, self.milliseconds, self.stored);
  }
};

// These three stop the run first. They are refused while another's is going on.

struct Checkpoint {
  using Answer = std::string;  // the label
  OwnRun run;
  std::string label;  // may be empty
  uint32_t most = 0;
  static auto fields(auto& self) { return std::tie(self.run, self.label, self.most); }
};

struct Rollback {
  using Answer = bool;
  OwnRun run;
  std::string label;
  static auto fields(auto& self) { return std::tie(self.run, self.label); }
};

struct End {
  using Answer = bool;  // whether it has been removed
  enum class Removes : uint8_t { never, if_empty, always };
  friend constexpr Removes last_value(Removes /*any*/) { return Removes::always; }
  OwnRun run;
  Removes removes = Removes::never;
  static auto fields(auto& self) { return std::tie(self.run, self.removes); }
};

struct Fork {
  using Answer = bool;
  std::string name;
  std::string copy;
  static auto fields(auto& self) { return std::tie(self.name, self.copy); }
};

struct Show {
  using Answer = Review;
  std::string name;
  std::vector<std::string> paths;
  uint32_t most_listed = 0;
  uint32_t longest_patch = 0;
  static auto fields(auto& self) {
    return std::tie(self.name, self.paths, self.most_listed, self.longest_patch);
  }
};

struct Why {
  using Answer = Reason;
  OwnRun run;
  std::string subject;
  static auto fields(auto& self) { return std::tie(self.run, self.subject); }
};

}  // namespace errand

using Errand = std::variant<errand::Start, errand::Checkpoint, errand::Rollback, errand::End,
                            errand::Fork, errand::Show, errand::Why>;

// By name. The one that no template names has the empty one.
using Policies = std::map<std::string, RunRequest>;

// Call it before any thread starts. Returns the socket for a Steward, and ends when that closes.
Fd start_steward(const Policies& policies, const Notify& notify);

// For any number of threads.
class Steward {
 public:
  Steward(Fd socket, const std::string& state_folder)
      : socket_(std::move(socket)), state_(StateFolder::open_or_create(state_folder)) {}

  template <typename Kind>
  Kind::Answer ask(const Kind& errand) const {
    return decoded<typename Kind::Answer>(exchange(errand), "the steward's answer");
  }

  [[nodiscard]] const StateFolder& state() const { return state_; }
  [[nodiscard]] std::optional<SandboxFolder> folder(const std::string& name) const {
    return SandboxFolder::open(state_, SandboxName(name));
  }
  // Nothing if that run is over.
  [[nodiscard]] std::unique_ptr<LiveSandbox> reach(const OwnRun& run) const;

 private:
  [[nodiscard]] std::string exchange(const Errand& errand) const;

  Fd socket_;
  StateFolder state_;
};

// What goes back: an error's words, or else an encoded answer.
struct StewardReply {
  std::string error;
  std::string answer;
  static auto fields(auto& self) { return std::tie(self.error, self.answer); }
};

}  // namespace cordon
