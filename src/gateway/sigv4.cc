#include "gateway/sigv4.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "policy/request_path.h"

namespace cordon::gateway {
namespace {

constexpr std::string_view kAwsAlgorithm = "AWS4-HMAC-SHA256";

std::string hmac_sha256(std::string_view key, std::string_view text) {
  std::string digest(kSha256Bytes, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr)
    fail("cannot sign the request");
  return digest;
}

std::string_view authorization_part(std::string_view header, std::string_view name) {
  const size_t at = header.find(name);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + name.size());
  return trim(header.substr(0, header.find(',')));
}

// S3 encodes each segment once, and the other services encode what was sent again.
std::string canonical_path(std::string_view path, int encodings) {
  if (encodings == 0) return std::string(path);
  std::string canonical;
  for (size_t start = 0; start <= path.size();) {
    const std::string_view segment = path.substr(start, path.find('/', start) - start);
    if (start > 0) canonical += '/';
    canonical += encodings == 1 ? policy::escape_url(policy::unescape_url(segment))
                                : policy::escape_url(segment);
    start += segment.size() + 1;
  }
  return canonical;
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  const auto normal = [](std::string_view part) {
    return policy::escape_url(policy::unescape_url(part));
  };
  for (const std::string_view pair : split(query, '&')) {
    const size_t equals = std::min(pair.find('='), pair.size());
    pairs.emplace_back(normal(pair.substr(0, equals)),
                       normal(pair.substr(std::min(equals + 1, pair.size()))));
  }
  std::ranges::sort(pairs);
  std::string canonical;
  for (const auto& [name, value] : pairs)
    canonical += fmt::format("{}{}={}", canonical.empty() ? "" : "&", name, value);
  return canonical;
}

}  // namespace

std::optional<AwsSignature> AwsSignature::of(const Head& request) {
  constexpr size_t kMaxSignedHeaders = 100;
  const std::string header = request.value("authorization");
  if (!header.starts_with(kAwsAlgorithm) || request.count("authorization") > 1) return std::nullopt;
  AwsSignature found;
  const std::string_view credential = authorization_part(header, "Credential=");
  found.scope_ = credential.substr(credential.find('/') + 1);
  for (const std::string_view name : split(authorization_part(header, "SignedHeaders="), ';'))
    found.headers_.emplace_back(name);
  found.signature_ = authorization_part(header, "Signature=");
  found.payload_hash_ = request.value("x-amz-content-sha256");
  if (split(found.scope_, '/').size() != 4 || std::ranges::count(found.headers_, "host") == 0 ||
      found.headers_.size() > kMaxSignedHeaders)
    return std::nullopt;
  return found;
}

void AwsSignature::take_body(std::string_view body) { payload_hash_ = sha256_hex(body); }

std::string AwsSignature::compute(const std::string& key, const Head& request,
                                  const std::vector<std::string>& headers) const {
  const std::string_view target = request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  std::string canonical =
      fmt::format("{}\n{}\n{}\n", request.method, canonical_path(path, path_encodings_),
                  sorts_query_ ? canonical_query(query) : std::string(query));
  // curl repeats a date that it is given, and signs it once.
  std::string date = request.value("x-amz-date");
  date = date.empty() ? request.value("date") : date.substr(0, date.find(','));
  for (const std::string& name : headers) {
    const std::string value = name == "x-amz-date" ? date : request.value(name);
    canonical += fmt::format("{}:{}\n", name, fmt::join(split(value, ' '), " "));
  }
  canonical += fmt::format("\n{}\n{}", join_strings(headers, ";"), payload_hash_);
  std::string derived = "AWS4" + key;
  for (const std::string_view part : split(scope_, '/')) derived = hmac_sha256(derived, part);
  return to_hex(hmac_sha256(
      derived, fmt::format("{}\n{}\n{}\n{}", kAwsAlgorithm, date, scope_, sha256_hex(canonical))));
}

bool AwsSignature::is_made_with(const std::string& key, const Head& request) {
  const bool is_s3 = split(scope_, '/')[2].starts_with("s3");
  for (const int encodings : {is_s3 ? 1 : 2, 0, is_s3 ? 2 : 1}) {
    for (const bool sorts : {true, false}) {
      path_encodings_ = encodings;
      sorts_query_ = sorts;
      if (compute(key, request, headers_) == signature_) return true;
    }
  }
  return false;
}

std::string AwsSignature::sign(const std::string& key, Head& request) const {
  // The gateway drops the headers that are about one hop.
  std::vector<std::string> headers = headers_;
  std::erase_if(headers, [&](const std::string& name) { return request.count(name) == 0; });
  std::string signature = compute(key, request, headers);
  const std::string old = request.value("authorization");
  request.set("Authorization", fmt::format("{} Credential={}, SignedHeaders={}, Signature={}",
                                           kAwsAlgorithm, authorization_part(old, "Credential="),
                                           join_strings(headers, ";"), signature));
  return signature;
}

}  // namespace cordon::gateway
