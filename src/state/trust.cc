#include "state/trust.h"

#include <unistd.h>

#include "state/state_folder.h"
#include "base/hash.h"
#include "base/path.h"

namespace cordon {

void grant_trust(const Place& place, const std::string& content) {
  check_workspace(place);
  const StateFolder state = StateFolder::open_or_create(place.state_folder.path);
  const std::string record = join(kTrustFolder, trust_record(place));
  make_folder(state.fd(), kTrustFolder, S_IRWXU);
  remove_file(state.fd(), record);
  if (symlinkat(sha256_hex(content).c_str(), state.fd().get(), record.c_str()) < 0)
    fail_in_state(state.path(), errno);
}

bool revoke_trust(const Place& place) {
  const std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  const std::string record = join(kTrustFolder, trust_record(place));
  if (!state || !try_stat(state->fd(), record)) return false;
  remove_file(state->fd(), record);
  return true;
}

}  // namespace cordon
