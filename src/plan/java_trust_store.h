// The JVM reads no PEM bundle.
#pragma once

#include <string>
#include <string_view>

namespace cordon::plan {

// A key store in the JKS format that trusts the certificates in `pem`. Its password is Java's
// default, "changeit".
std::string java_trust_store(std::string_view pem);

}  // namespace cordon::plan
