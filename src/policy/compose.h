// Takes a dev container from its service in Compose files. Cordon starts no other service.
#pragma once

#include <vector>

#include "policy/devcontainer.h"

namespace cordon::policy {

// `documents` are the parsed files, in order. Their paths are relative to `directory`. The file's
// own settings override the service's.
void add_compose_service(const std::vector<Json>& documents, const std::string& directory,
                         DevcontainerFile& file);

}  // namespace cordon::policy
