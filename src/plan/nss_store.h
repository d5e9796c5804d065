// A read-only certificate database for NSS, which Chromium asks about CAs. It is an SQLite file
// with one table, written directly, as starting SQLite and NSS would take longer than a whole
// start.
#pragma once

#include <span>
#include <string>

#include "plan/certificate.h"

namespace cordon::plan {

// The file's name, and where in the home NSS lists the databases that it loads.
inline constexpr const char* kNssStoreName = "cert9.db";
inline constexpr const char* kNssModuleList = ".pki/nssdb/pkcs11.txt";

// Each certificate is trusted to identify servers. Throws if they are too many, or one is too big.
std::string nss_store_end(std::span<const Certificate> certificates);
// All that comes before an end of `end_size` bytes. It has room for one certificate.
std::string nss_store_start(std::span<const Certificate> certificates, size_t end_size);

// Makes NSS load the database in `directory` beside the user's own. If there is none, NSS goes on.
std::string nss_module_list(std::string_view directory);

}  // namespace cordon::plan
