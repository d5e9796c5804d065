// A trust store for the JVM, which reads no PEM bundle. It is PKCS #12 without a MAC, like the
// JDK's own since version 18: any password opens it, and its end does not depend on its start.
#pragma once

#include <span>
#include <string>

#include "plan/certificate.h"

namespace cordon::plan {

std::string java_store_end(std::span<const Certificate> certificates);
// All that comes before an end of `end_size` bytes.
std::string java_store_start(std::span<const Certificate> certificates, size_t end_size);

}  // namespace cordon::plan
