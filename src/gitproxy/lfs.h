// Transfers LFS objects with the user's own git-lfs, which sees them only as bytes.
//
// git-lfs uploads from the pre-push hook, before git has asked for any ref. So those objects are
// held on the host, and go to the server only once that push is allowed.
#pragma once

#include "gitproxy/remote.h"

namespace cordon::gitproxy {

void serve(Call& call, const protocol::git_request::LfsDownload& request);
void serve(Call& call, const protocol::git_request::LfsUpload& request);

void upload_held_objects(const Call& call, const Remote& remote, uint32_t push);
void drop_held_objects(const Call& call, const Remote& remote, uint32_t push);

}  // namespace cordon::gitproxy
