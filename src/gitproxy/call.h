// One call from the sandbox: its connection, its log, and the user's settings for serving it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "gitproxy/host_tools.h"

namespace cordon::gitproxy {

// The policy forbids the call. Any other Error is a failure.
class Denied : public Error {
 public:
  using Error::Error;
};

class Call {
 public:
  Call(const protocol::GitProxySetup& setup, FdRef connection, FdRef reports)
      : setup_(setup), connection_(connection), reports_(reports) {}

  [[nodiscard]] const protocol::GitProxySetup& setup() const { return setup_; }
  // All that is read from it is hostile.
  [[nodiscard]] FdRef input() const { return connection_; }
  void send(std::string_view bytes) const;
  // Sends the last reply. `failure` is empty after a success.
  void finish(std::string_view failure);

  // Returns once the supervisor has written `use` to the audit log, with these fields.
  void log(std::string_view decision, std::string_view subject = {},
           std::string_view reason = {}) const;
  // `text` without the credentials that the host's programs may have printed.
  [[nodiscard]] std::string scrubbed(std::string text) const;

  // Reads the user's settings as they are now. The functions below need that.
  void read_settings();
  // Gives git those settings, less what could redirect it, and then `more`.
  void configure_git(const Settings& more);
  [[nodiscard]] const Settings& settings() const { return settings_; }
  // The last value of `key`, or `fallback`.
  [[nodiscard]] std::string setting(std::string_view key, std::string_view fallback = {}) const;
  [[nodiscard]] const HostTools& tools() const { return tools_; }
  // An empty repository, which is removed after the call.
  [[nodiscard]] const std::string& directory() const { return directory_.value().path(); }

  protocol::GitUse use;

 private:
  const protocol::GitProxySetup& setup_;
  FdRef connection_;
  FdRef reports_;
  HostTools tools_{setup_.scope};
  Settings settings_;
  std::optional<TemporaryDirectory> directory_;
};

}  // namespace cordon::gitproxy
