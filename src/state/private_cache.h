// A directory in Cordon's cache for what nobody else may read or write.
#pragma once

#include <string>

#include "sys/fd.h"

namespace cordon::state {

// Creates it if needed. Empty if `cache_directory` is, or if others can reach the directory.
Fd open_private_cache(const std::string& cache_directory, const char* name);

}  // namespace cordon::state
