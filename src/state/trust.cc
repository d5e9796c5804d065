#include "state/trust.h"

#include <unistd.h>

#include "base/hash.h"
#include "state/state_directory.h"

namespace cordon::state {

void grant_trust(const plan::Place& place, const std::string& subject, const std::string& content) {
  plan::check_workspace(place);
  const StateDirectory state = StateDirectory::open_or_create(place.state_directory.path);
  const std::string record = plan::trust_record(subject);
  make_directory(state.fd(), plan::kTrustDirectory, S_IRWXU);
  remove_file(state.fd(), record);
  if (symlinkat(sha256_hex(content).c_str(), state.fd().get(), record.c_str()) < 0)
    fail_in_state(state.path(), errno);
}

bool revoke_trust(const plan::Place& place, const std::string& subject) {
  const std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
  const std::string record = plan::trust_record(subject);
  if (!state || !try_stat(state->fd(), record)) return false;
  remove_file(state->fd(), record);
  return true;
}

}  // namespace cordon::state
