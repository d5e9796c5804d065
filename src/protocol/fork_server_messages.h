// The requests that `mcp` and `serve` send to the fork server, and its answers.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "protocol/key_messages.h"
#include "protocol/template_messages.h"

namespace cordon::protocol {

// Identifies one run of a sandbox by its supervisor's pid. After that run has stopped, the user may
// start another under the same name.
struct RunId {
  std::string name;
  uint32_t supervisor = 0;
  static auto fields(auto& self) { return std::tie(self.name, self.supervisor); }
};

// What a front end needs to know of a plan.
struct Started {
  RunId run;
  std::string backend;
  std::string workspace;
  std::string workdir;
  bool has_fixed_workdir = false;
  std::string home;
  std::string user;
  uint64_t memory = 0;  // these two are 0 without a limit
  uint64_t cpus = 0;
  uint64_t stored = 0;  // disk usage at the first start; growth beyond it counts against --disk
  uint64_t disk = 0;    // --disk, or else the size of the file system that holds the sandbox
  static auto fields(auto& self) {
    return std::tie(self.run, self.backend, self.workspace, self.workdir, self.has_fixed_workdir,
                    self.home, self.user, self.memory, self.cpus, self.stored, self.disk);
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
  uint64_t ignored = 0;  // changes that git ignores, which are not listed
  std::vector<std::string> refs;
  std::string patch;
  bool is_truncated = false;
  std::vector<std::string> checkpoints;
  static auto fields(auto& self) {
    return std::tie(self.changes, self.unlisted, self.ignored, self.refs, self.patch,
                    self.is_truncated, self.checkpoints);
  }
};

struct Reason {
  std::string access;
  std::string reason;
  std::string remedy;
  static auto fields(auto& self) { return std::tie(self.access, self.reason, self.remedy); }
};

namespace fork_request {

struct Start {
  using Answer = Started;
  std::string policy;
  std::string name;           // if empty, the policy's RunRequest decides
  uint64_t milliseconds = 0;  // how much of the --timeout earlier runs have used
  uint64_t stored = 0;        // Started::stored from the first start
  BuiltTemplate built;
  bool is_pooled = false;  // it waits for control_request::Take
  static auto fields(auto& self) {
    return std::tie(self.policy, self.name, self.milliseconds, self.stored, self.built,
                    self.is_pooled);
  }
};

// Checkpoint, Rollback and End stop `run` first. They fail if another run is using the sandbox.

struct Checkpoint {
  using Answer = std::string;  // the label
  RunId run;
  std::string label;  // may be empty
  uint32_t max_checkpoints = 0;
  static auto fields(auto& self) { return std::tie(self.run, self.label, self.max_checkpoints); }
};

struct Rollback {
  using Answer = bool;
  RunId run;
  std::string label;
  static auto fields(auto& self) { return std::tie(self.run, self.label); }
};

struct End {
  using Answer = bool;  // whether the sandbox was removed
  enum class Removes : uint8_t { never, if_empty, always };
  friend constexpr Removes last_value(Removes /*any*/) { return Removes::always; }
  RunId run;
  Removes removes = Removes::never;
  static auto fields(auto& self) { return std::tie(self.run, self.removes); }
};

// After a failure, some of the copies may exist.
struct Fork {
  using Answer = bool;
  std::string name;
  std::vector<std::string> copies;
  bool is_snapshot = false;
  static auto fields(auto& self) { return std::tie(self.name, self.copies, self.is_snapshot); }
};

struct Patch {
  // A file in the sandbox's directory, for the caller to remove. Empty if there is too much.
  using Answer = std::string;
  std::string policy;  // what it hides is left out
  std::string name;
  std::string since;       // another sandbox; if empty, the host's files
  uint64_t max_bytes = 0;  // of the changed files
  static auto fields(auto& self) {
    return std::tie(self.policy, self.name, self.since, self.max_bytes);
  }
};

struct Show {
  using Answer = Review;
  std::string name;
  std::vector<std::string> paths;
  uint32_t max_listed = 0;
  uint32_t max_patch_bytes = 0;
  std::string policy;
  static auto fields(auto& self) {
    return std::tie(self.name, self.paths, self.max_listed, self.max_patch_bytes, self.policy);
  }
};

struct Why {
  using Answer = Reason;
  RunId run;
  std::string subject;
  std::string policy;
  static auto fields(auto& self) { return std::tie(self.run, self.subject, self.policy); }
};

}  // namespace fork_request

using ForkRequest =
    std::variant<fork_request::Start, fork_request::Checkpoint, fork_request::Rollback,
                 fork_request::End, fork_request::Fork, fork_request::Show, fork_request::Why,
                 fork_request::Resources, fork_request::BuildTemplate,
                 fork_request::RemoveTemplateImages, fork_request::Restrict, fork_request::Patch>;

// The fork server's reply: an error message, or else an encoded answer.
struct ForkServerReply {
  std::string error;
  uint32_t code = 0;  // the error's errno, if it has one
  std::string answer;
  static auto fields(auto& self) { return std::tie(self.error, self.code, self.answer); }
};

}  // namespace cordon::protocol

namespace cordon {
namespace fork_request = protocol::fork_request;
}  // namespace cordon
