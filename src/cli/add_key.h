// `cordon serve --add-key`.
#pragma once

#include <string>

namespace cordon::cli {

// A new API key, in the only form that every release of the SDKs accepts.
std::string make_api_key();

// Appends a table for a new key to the keys file, which it creates if need be. Returns the key.
std::string add_key(const std::string& path, const std::string& name);

}  // namespace cordon::cli
