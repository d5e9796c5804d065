// One namespace of one cluster, through the user's kubectl.
#pragma once

#include "remote/tool.h"

namespace cordon::kubernetes {

class Cluster {
 public:
  // Fixes the context and the namespace, which the user may switch while the sandbox lives.
  explicit Cluster(const Plan& plan);

  [[nodiscard]] Words command(const Words& more) const;
  // Throws with kubectl's complaint.
  std::string ask(const Words& words, std::string_view action, const std::string& input = "") const;
  // Its standard input and output are those of `words` in the Pod's relay.
  [[nodiscard]] Words exec(const std::string& pod, const Words& words) const;
  [[nodiscard]] Removal removal_of(const std::string& pod) const;

  // Returns the Pod's address once its containers run. Throws with the reason if they will not.
  [[nodiscard]] std::string await(const std::string& pod, Clock::time_point deadline,
                                  const Announce& announce) const;
  // What has ended the Pod, if anything has.
  [[nodiscard]] std::optional<Mishap> diagnose(const std::string& pod) const;

 private:
  Words start_;
};

}  // namespace cordon::kubernetes
