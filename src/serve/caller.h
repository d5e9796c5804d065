// The holder of an API key, once a request has shown that key. Whatever a key owns is found only
// through its Caller.
#pragma once

#include "protocol/service.h"
#include "serve/guards.h"

namespace cordon::serve {

// The name of $CORDON_API_KEY, which also owns what was created before keys had names.
inline constexpr const char* kDefaultKeyName = "default";

// Cheap to copy. A copy keeps the terms that the key had when it was made.
class Caller {
 public:
  using Template = protocol::ServiceSettings::Template;

  // What is stored as the owner. It is safe as a file name.
  [[nodiscard]] const std::string& name() const { return terms_->name; }
  [[nodiscard]] bool owns(const auto& record) const { return record.owner == name(); }

  // The key's policy with no template on top: its name at the fork server, its digest and its
  // timeout.
  [[nodiscard]] const Template& policy() const { return terms_->policy; }
  // The server's templates, each under the key's policy.
  [[nodiscard]] const std::vector<Template>& templates() const { return terms_->templates; }

 private:
  friend class Keys;

  struct Terms {
    std::string name;
    Template policy;
    std::vector<Template> templates;
  };
  explicit Caller(std::shared_ptr<const Terms> terms) : terms_(std::move(terms)) {}

  std::shared_ptr<const Terms> terms_;
};

}  // namespace cordon::serve
