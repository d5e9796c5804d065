// The server's API keys: $CORDON_API_KEY, and those of the keys file, which is read again whenever
// it changes.
#pragma once

#include <thread>

#include "client/fork_server.h"
#include "policy/keys_file.h"
#include "serve/caller.h"

namespace cordon::serve {

class Keys {
 public:
  // Throws if the keys file is broken.
  Keys(const protocol::ServiceSettings& settings, const client::ForkServer& fork_server,
       workspace::Notify notify);

  // The key comes from X-API-KEY or a bearer token. Throws 401.
  Caller authenticate(Exchange& exchange) const;
  // For work on an owner's behalf. Empty if there is no such key now.
  [[nodiscard]] std::optional<Caller> named(const std::string& name) const;
  [[nodiscard]] std::vector<Caller> all() const;

  [[nodiscard]] bool has_file() const { return !settings_.keys_file.empty(); }
  // Whether the file is broken, so that its last good version is in force.
  [[nodiscard]] bool is_file_broken() const { return is_file_broken_; }

 private:
  struct Table {
    std::map<std::string, Caller> by_name;
    std::map<std::string, Caller> by_hash;
  };

  void load(std::string_view content);
  [[nodiscard]] Caller caller_for(const policy::KeyEntry& entry) const;
  [[nodiscard]] std::shared_ptr<Caller::Policies> policies_for(const policy::KeyEntry& entry) const;
  void follow_file(const std::stop_token& stop, std::string loaded);

  const protocol::ServiceSettings& settings_;
  const client::ForkServer& fork_server_;
  workspace::Notify notify_;
  Table fixed_;  // $CORDON_API_KEY, if there is one
  mutable std::mutex mutex_;
  Table table_;
  std::atomic<bool> is_file_broken_ = false;
  std::jthread follower_;
};

}  // namespace cordon::serve
