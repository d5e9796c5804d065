// The trusted CAs in each client's format. They are cached until one of their files changes, so a
// start neither reads nor converts a bundle.
#pragma once

#include <string>

#include "plan/host/network_facts.h"
#include "plan/host/root_sources.h"

namespace cordon::state {

// With an empty `cache_directory`, nothing is stored. Throws if SSL_CERT_FILE holds no certificate.
plan::TrustRoots load_roots(const plan::RootSources& sources, const std::string& cache_directory);

}  // namespace cordon::state
