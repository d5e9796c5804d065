// The holder of an API key, once a request has shown that key. Whatever a key owns is found only
// through its Caller.
#pragma once

#include <list>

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
  // A monitor reads every key's metrics and events, and can do nothing else.
  [[nodiscard]] bool is_monitor() const { return terms_->is_monitor; }
  [[nodiscard]] uint64_t max_sandboxes() const { return terms_->max_sandboxes; }

  // The key's policy with no template on top: its name at the fork server, its digest and its
  // timeout.
  [[nodiscard]] const Template& policy() const { return terms_->policies->own; }
  // The server's templates, each under the key's policy.
  [[nodiscard]] const std::vector<Template>& templates() const {
    return terms_->policies->templates;
  }

  // These two change when the key is replaced, and when its policy is. Both are empty for
  // $CORDON_API_KEY.
  [[nodiscard]] const std::string& key_digest() const { return terms_->access->digest; }
  [[nodiscard]] const std::string& restrictions_digest() const { return terms_->policies->digest; }
  // Whether either has happened since, or the key has been revoked. Nothing may then go on running
  // under this caller's policy.
  [[nodiscard]] bool is_outdated() const;

  // Throws 429 once the key has used up its requests for this second.
  void spend_request() const { terms_->access->rate.spend(terms_->max_rate); }
  // While the result is held, revoking the key closes the request's connection. Throws 401 if the
  // key has been revoked already.
  [[nodiscard]] std::shared_ptr<void> watch(const Exchange& exchange) const;

 private:
  friend class Keys;

  // Lasts until the key is revoked or replaced.
  struct Access {
    void revoke();

    std::string digest;
    Rate rate;
    std::mutex mutex;
    std::atomic<bool> is_revoked = false;
    std::list<FdRef> sockets;
  };
  // Lasts until the key's policy changes.
  struct Policies {
    std::string digest;
    Template own;
    std::vector<Template> templates;
    std::atomic<bool> is_replaced = false;
  };
  struct Terms {
    std::string name;
    bool is_monitor = false;
    uint64_t max_sandboxes = 0;
    uint64_t max_rate = 0;
    std::shared_ptr<Access> access;
    std::shared_ptr<Policies> policies;
  };
  explicit Caller(Terms terms) : terms_(std::make_shared<const Terms>(std::move(terms))) {}

  std::shared_ptr<const Terms> terms_;
};

// A route calls this once a request has shown a valid key, or a token of one of that key's
// sandboxes.
using Admit = std::function<void(const Caller& caller)>;

}  // namespace cordon::serve
