// One namespace of one cluster, through the user's kubectl.
#pragma once

#include "remote/tool.h"

namespace cordon::backend::kubernetes {

class Cluster {
 public:
  // Pins the context and the namespace, as the user may switch them while the sandbox runs.
  explicit Cluster(const plan::Plan& plan);

  [[nodiscard]] Argv command(const Argv& more) const;
  // Runs kubectl and returns its output. Throws with kubectl's error.
  std::string run_kubectl(const Argv& argv, std::string_view action,
                          const std::string& input = "") const;
  // The kubectl command that runs `argv` in the Pod's relay container, with stdin and stdout
  // attached.
  [[nodiscard]] Argv exec(const std::string& pod, const Argv& argv) const;
  [[nodiscard]] Removal removal_of(const std::string& pod) const;

  // Returns the Pod's address once its containers run. Throws with the reason if they will not.
  [[nodiscard]] std::string await(const std::string& pod, Clock::time_point deadline,
                                  const Announce& announce) const;
  // Why the Pod has ended, if it has.
  [[nodiscard]] std::optional<protocol::Outcome> diagnose(const std::string& pod) const;

 private:
  Argv argv_prefix_;
};

}  // namespace cordon::backend::kubernetes
