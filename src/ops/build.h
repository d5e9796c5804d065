// `cordon image build`: makes an image from a Dockerfile. The Dockerfile and its context are
// untrusted; each RUN is a sandbox under the request's policy.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "image/store.h"
#include "plan/host/place.h"
#include "policy/policy.h"
#include "supervisor/incidents.h"

namespace cordon::ops {

struct BuildStepReport {
  std::string stage;        // its name, or else its number
  size_t line = 0;          // in the Dockerfile
  std::string instruction;  // as written, so it may hold control characters
  size_t number = 0;        // counted from 1, over all the stages that are needed
  size_t total = 0;
  bool is_cached = false;
  double seconds = 0;  // only set in BuildResult
};

struct BuildRequest {
  // The directory that COPY and ADD read. Empty: the build has no context. A caller that takes this
  // path or the next from a project's file must check that it lies in the project.
  std::string context;
  std::string dockerfile;  // its path; empty: "Dockerfile" or "Containerfile" in the context
  std::optional<std::string> dockerfile_text;  // used instead; `dockerfile` then only names it
  std::map<std::string, std::string> arguments;
  std::string target;  // empty: the last stage
  TextPairs labels;
  policy::ImageName name;
  bool uses_cache = true;
  bool pulls_always = false;  // fetch each base image anew, without asking
  bool shows_pulls = false;   // skopeo then draws its progress on the standard error

  // Both as `plan::load_policy` gives them. RUN steps get the policy's network, secrets and limits,
  // and its `hide` and `show` apply to the context. Its other settings are not used.
  policy::Policy policy;
  plan::Place place;

  // Asked about the images that the store lacks, as a pull is a request from the host, with the
  // user's logins, to a registry that the Dockerfile chose. If unset, the answer is no.
  std::function<bool(const std::vector<std::string>& images)> confirm_pull;
  std::function<void(const BuildStepReport& step)> on_step = [](const BuildStepReport&) {};
  // The standard output and error of RUN steps, unfiltered.
  std::function<void(std::string_view bytes)> on_output = [](std::string_view) {};
  // The connections that were denied or that failed, after each RUN or download.
  std::function<void(const supervisor::Incidents&)> on_incidents = [](const auto&) {};
  std::function<void(const std::string& line)> notify = [](const std::string&) {};
};

// A step's command has failed, or has reached a limit.
struct StepFailure : Error {
  StepFailure(const std::string& message, int status) : Error(message), exit_code(status) {}
  int exit_code;  // for `cordon image build`
};

struct BuildResult {
  image::StoredImage image;
  std::vector<BuildStepReport> steps;
};

// An Error names the Dockerfile's line, and has the code EINTR if a signal has ended a step. This
// forks, so the calling process must have no other thread. If nothing has changed, it runs no step
// and gives the same image.
BuildResult build_image(const BuildRequest& request);

}  // namespace cordon::ops
