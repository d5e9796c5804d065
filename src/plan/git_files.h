// The git configuration that is generated for the sandbox.
#pragma once

#include <string>

#include "plan/host/git_settings.h"
#include "plan/plan.h"

namespace cordon::plan {

// A file name in kOwnDirectory.
inline constexpr const char* kGitIgnoreName = "gitignore";

struct GitFiles {
  std::string config;
  std::string ignored;  // the user's patterns and what the plan hides; may be empty
};

GitFiles plan_git_files(const GitSettings& git, const Plan& plan);

}  // namespace cordon::plan
