// The HTTP status for each failure. Whatever a client or the policy has caused is a 4xx, except for
// the two statuses that E2B's SDKs expect: 502 for a sandbox that is gone, and 507 for a full disk.
#include "client/file_job.h"
#include "client/fork_server.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

// These codes mean the same whether a file operation inside has failed or the server itself.
std::optional<int> status_for_lack(int code) {
  switch (code) {
    case EAGAIN:
    case EMFILE:
    case ENFILE: return 429;
    case E2BIG:
    case EFBIG: return 413;
    case ENOSPC:
    case EDQUOT: return 507;
    default: return std::nullopt;
  }
}

std::optional<int> status_for_path(int code) {
  switch (code) {
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV: return 400;
    case EACCES:
    case EPERM:
    case EROFS: return 403;
    case ENOENT: return 404;
    case EEXIST: return 409;
    default: return std::nullopt;
  }
}

template <typename Kind>
bool is_a(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

}  // namespace

int status_for(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr) return 500;
  const int code = error->code();
  // The HTTP parser has these two for an encoding or a version that it does not know.
  if (is_a<gateway::BadMessage>(*error)) return code == 501 || code == 505 ? 400 : code;
  if (const std::optional<int> status = status_for_lack(code)) return *status;
  // The SDKs take a 404 or a 409 from a control route for "gone" or "done already".
  if (is_a<client::RequestRefused>(*error)) return code == EIO ? 500 : 422;
  if (is_a<client::NoAnswer>(*error)) return 503;
  if (code == client::kSandboxGone) return 502;
  return status_for_path(code).value_or(is_a<client::FileWorkFailed>(*error) ? 400 : 500);
}

}  // namespace cordon::serve
