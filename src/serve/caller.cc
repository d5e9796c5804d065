#include "serve/caller.h"

#include <sys/socket.h>

namespace cordon::serve {

bool Caller::is_outdated() const {
  return terms_->access->is_revoked || terms_->policies->is_replaced;
}

std::shared_ptr<void> Caller::watch(const Exchange& exchange) const {
  const std::shared_ptr<Access>& access = terms_->access;
  std::unique_lock lock(access->mutex);
  if (access->is_revoked) refuse(401, "the key has been revoked");
  const auto entry = access->sockets.insert(access->sockets.end(), exchange.socket());
  lock.unlock();
  return {access.get(), [access, entry](void* /*access*/) {
            const std::lock_guard held(access->mutex);
            access->sockets.erase(entry);
          }};
}

void Caller::Access::revoke() {
  const std::lock_guard lock(mutex);
  is_revoked = true;
  for (const FdRef socket : sockets) shutdown(socket.get(), SHUT_RDWR);
}

}  // namespace cordon::serve
