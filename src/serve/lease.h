// What the server knows of one sandbox or snapshot. It is stored, so that a restart finds it.
#pragma once

#include "base/json.h"
#include "client/steward.h"

namespace cordon {

struct Lease {
  // A frozen sandbox keeps its processes, and a stopped one only its files. Both count as paused.
  // The numbers are stored.
  enum class State : uint8_t { running, frozen, stopped, snapshot, gone };
  friend constexpr State last_value(State /*any*/) { return State::gone; }
  struct Pair {
    std::string name;
    std::string value;
    bool operator==(const Pair&) const = default;
  };
  // As the client gave it.
  struct Egress {
    bool has_internet = true;
    std::vector<std::string> allow;
    std::vector<std::string> deny;
  };

  std::string id;  // the sandbox's name
  std::string token;
  State state = State::running;
  State at_timeout = State::gone;
  bool resumes_by_itself = false;
  std::string template_name;  // the server's, which gives the policy
  std::string asked_for;      // that, or a snapshot
  std::string digest;         // of the policy that it runs under
  int64_t began = 0;
  int64_t ends = 0;
  std::vector<Pair> metadata;
  std::vector<Pair> variables;
  Egress egress;
  Started started;
  std::string source;  // these two are a snapshot's
  std::string label;
};

// Throws 400 for what cannot be kept to.
order::Narrow narrowing_for(const Lease::Egress& egress);

// The field `key` of `body`. Throws 400 for one that cannot be a variable.
std::vector<Lease::Pair> variables_in(const Json& body, std::string_view key);
// NAME=VALUE for each; the later ones win.
std::vector<std::string> environment_of(const Lease& lease, const std::vector<Lease::Pair>& more);

// The folder that commands start in.
const std::string& usual_folder(const Lease& lease);
// From that folder, or with "~" from the home.
std::string absolute_in(const Lease& lease, const std::string& path);
// Throws 400 unless that is who the sandbox runs as. "user" always is.
void check_user(const Lease& lease, const std::string& name);

}  // namespace cordon
