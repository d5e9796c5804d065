// AWS Signature Version 4. A client signs with a secret's placeholder, and the gateway signs again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gateway/http_message.h"

namespace cordon::gateway {

class AwsSignature {
 public:
  // Returns nullopt unless the request's Authorization header has such a signature, over its host.
  static std::optional<AwsSignature> of(const Head& request);

  // Whether the signature covers the hash of a body, and no header gives that hash.
  [[nodiscard]] bool needs_body() const { return payload_hash_.empty(); }
  // Each chunk of such a body has a signature of its own.
  [[nodiscard]] bool has_signed_chunks() const {
    return payload_hash_.starts_with("STREAMING-AWS4");
  }
  void take_body(std::string_view body);

  // Whether `key` has signed `request`. Services and clients differ in how they encode the path and
  // the query, so this also finds out how `sign` must.
  bool is_made_with(const std::string& key, const Head& request);
  // Replaces the signature in the request's Authorization header, and returns the new one.
  std::string sign(const std::string& key, Head& request) const;

 private:
  [[nodiscard]] std::string compute(const std::string& key, const Head& request,
                                    const std::vector<std::string>& headers) const;

  std::string scope_;
  std::vector<std::string> headers_;
  std::string signature_;
  std::string payload_hash_;
  int path_encodings_ = 0;  // 0 if the path is taken as it is written
  bool sorts_query_ = true;
};

}  // namespace cordon::gateway
