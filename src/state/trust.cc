#include "state/trust.h"

#include <unistd.h>

#include "base/hash.h"
#include "base/path.h"
#include "state/state_directory.h"

namespace cordon::state {

void grant_trust(const plan::Place& place, const std::string& content,
                 const std::string& container) {
  plan::check_workspace(place);
  const StateDirectory state = StateDirectory::open_or_create(place.state_directory.path);
  const std::string record = plan::trust_record(place.workspace.path, container);
  make_directory(state.fd(), plan::kTrustDirectory, S_IRWXU);
  remove_file(state.fd(), record);
  if (symlinkat(sha256_hex(content).c_str(), state.fd().get(), record.c_str()) < 0)
    fail_in_state(state.path(), errno);
}

bool revoke_trust(const plan::Place& place) {
  const std::optional<StateDirectory> state = StateDirectory::open(place.state_directory.path);
  if (!state || !stat_entry(state->fd(), plan::kTrustDirectory)) return false;
  const Fd records = open_file(state->fd(), plan::kTrustDirectory, kOpenDirectory);
  const std::string prefix(base_name(plan::trust_record(place.workspace.path)));
  bool was_trusted = false;
  for (const DirectoryEntry& entry : list_directory(records)) {
    if (!entry.name.starts_with(prefix)) continue;
    remove_file(records, entry.name);
    was_trusted = true;
  }
  return was_trusted;
}

}  // namespace cordon::state
