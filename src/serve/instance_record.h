// The server's record of one sandbox or snapshot. It is stored on disk, so that a restarted server
// finds the sandbox.
#pragma once

#include "base/json.h"
#include "client/fork_server.h"

namespace cordon::serve {

struct InstanceRecord {
  // A frozen sandbox keeps its processes, and a stopped one only its files. Both count as paused.
  // The numeric values are stored, so they must not change.
  enum class State : uint8_t { running, frozen, stopped, snapshot, gone };
  friend constexpr State last_value(State /*any*/) { return State::gone; }
  struct Pair {
    std::string name;
    std::string value;
    bool operator==(const Pair&) const = default;
  };
  // The network rules, as the client gave them.
  struct Egress {
    bool has_internet = true;
    std::vector<std::string> allow;
    std::vector<std::string> deny;
  };

  // How the sandbox's previews are offered.
  struct Ingress {
    bool is_public = false;  // a visitor needs no traffic token
    std::string host_mask;   // if not empty, replaces Host; ${PORT} stands for the port
  };

  std::string id;  // the sandbox's name
  std::string token;
  State state = State::running;
  State at_timeout = State::gone;
  bool auto_resumes = false;
  std::string template_name;       // the server's template, which gives the policy
  std::string requested_template;  // what the client named: a template or a snapshot
  std::string digest;              // of the policy that the sandbox runs under
  int64_t created_at = 0;
  int64_t expires_at = 0;
  std::vector<Pair> metadata;
  std::vector<Pair> variables;
  Egress egress;
  protocol::Started started;
  std::string source;  // `source` and `label` are set only for a snapshot
  std::string label;
  std::string owner;  // the name of the key that created it
  Ingress ingress;
  std::string failure;  // the limit or the crash that has stopped it, until it starts again
  protocol::BuiltTemplate built;
  std::string key_digest;           // of the key that has been given `token`
  std::string restrictions_digest;  // of that key's policy, when the sandbox last started

  [[nodiscard]] bool has_processes() const {
    return state == State::running || state == State::frozen;
  }
};

// An id is derived from its token, so that a token can be checked after its sandbox has gone. A
// wrong token then gets the same reply whether or not the sandbox exists.
std::string id_for_token(const std::string& token, bool is_snapshot = false);
// Another token for the same id.
std::string renewed_token(const std::string& token);

TextPairs metadata_of(const InstanceRecord& record);

// Throws 400 for rules that cannot be enforced.
control_request::Narrow narrowing_for(const InstanceRecord::Egress& egress);

// Reads environment variables from the field `key` of `body`. Throws 400 for an invalid name or
// value.
std::vector<InstanceRecord::Pair> variables_in(const Json& body, std::string_view key);
// Returns NAME=VALUE for the record's variables and then for `more`. Later entries win.
std::vector<std::string> environment_of(const InstanceRecord& record,
                                        const std::vector<InstanceRecord::Pair>& more);

// The directory that commands start in.
const std::string& default_directory(const InstanceRecord& record);
// Resolves `path` against that directory, or a leading "~" against the home directory.
std::string absolute_in(const InstanceRecord& record, const std::string& path);

}  // namespace cordon::serve
