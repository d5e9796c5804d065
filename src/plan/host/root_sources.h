// Finds the files with the CAs that a sandbox and its gateway trust. It does not read them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "plan/host/place.h"

namespace cordon::plan {

// The CA bundles of Debian and Arch, Fedora, openSUSE, and Alpine.
inline constexpr std::array kSystemRoots = {"/etc/ssl/certs/ca-certificates.crt",
                                            "/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

// The CA bundle variables of OpenSSL and Go, curl, git, requests, pip, cargo, the AWS SDKs, conda,
// Deno, gRPC, Nix, httplib2 and gcloud. They are read on the host, and set inside.
inline constexpr std::array kTrustVariables = {"SSL_CERT_FILE",
                                               "CURL_CA_BUNDLE",
                                               "GIT_SSL_CAINFO",
                                               "REQUESTS_CA_BUNDLE",
                                               "PIP_CERT",
                                               "CARGO_HTTP_CAINFO",
                                               "AWS_CA_BUNDLE",
                                               "CONDA_SSL_VERIFY",
                                               "DENO_CERT",
                                               "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
                                               "NIX_SSL_CERT_FILE",
                                               "HTTPLIB2_CA_CERTS",
                                               "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"};

struct RootSource {
  std::string path;
  Stat status{};
  std::string variable;        // the one that names it; empty for the system's or an image's bundle
  bool is_for_gateway = true;  // false if a sandbox, a repository or an image may have supplied it
};

struct RootSources {
  std::vector<RootSource> files;
  bool has_own = false;  // the user's variables name some
  std::vector<std::string> notices;
};

// Throws if SSL_CERT_FILE names no file.
RootSources find_root_sources(const Place& place, const ResolvedPath& system_roots);

}  // namespace cordon::plan
