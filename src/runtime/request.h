// What a front end asks the runtime to start.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "image/store.h"
#include "plan/host/place.h"
#include "policy/sandbox_name.h"
#include "protocol/outcome.h"
#include "state/sandbox_directory.h"
#include "supervisor/terminal.h"

namespace cordon::runtime {

// Whether the main command's terminal belongs to a supervisor in the background, and whether the
// caller then attaches to it.
enum class Sharing { none, attached, detached };

struct RunRequest {
  policy::Policy policy;
  std::optional<policy::SandboxName> name;
  bool separate = false;   // --new
  bool discarded = false;  // --rm
  supervisor::TerminalChoice terminal = supervisor::TerminalChoice::automatic;
  Sharing sharing = Sharing::none;   // only for `start_shared_run`
  std::vector<std::string> command;  // empty: the user's shell
  std::optional<plan::Place> place;  // the policy's Place, if the caller has it already
  bool keeps_footprint = false;
  bool lists_changes = false;  // RunResult::changes is needed even if the run adds none
  // The client works in the private home on purpose and fetches its files itself, as for `serve`.
  bool works_in_home = false;
  bool is_for_copy = false;  // for `create_sandbox`: serves only `cordon cp`, then stops by itself
  bool is_pooled = false;    // it runs nothing, and is removed at its end, until a client takes it
  // Called in the supervisor once a sandbox without a main command is live.
  std::function<void(const plan::Plan& plan)> on_live;
  // For a build step: the image in place of the policy's, and what to do in the sandbox's directory
  // before the start and after the end.
  std::optional<image::StoredImage> image;
  std::function<void(const state::SandboxDirectory& directory)> on_claimed;
  std::function<void(const state::SandboxDirectory& directory, const plan::Plan& plan,
                     const protocol::Outcome& outcome)>
      on_ended;
  std::optional<std::string> options;  // encoded, and stored for a later `cordon move`
  // Shows what will cost money, and returns whether the user agrees. If unset, the answer is no.
  std::function<bool(const std::string& expense)> confirm;
  bool is_confirmed = false;  // --yes
  decltype(backend::ProgressReporter::progress) progress;
};

}  // namespace cordon::runtime
