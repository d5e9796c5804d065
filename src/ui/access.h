// Who may use the page: the token, the one origin, and the one-time URL for the browser.
#pragma once

#include <mutex>
#include <string>

#include "base/address.h"
#include "serve/exchange.h"

namespace cordon::ui {

class Access {
 public:
  explicit Access(const Endpoint& endpoint);

  // The token is in the fragment, which a browser sends to no server.
  [[nodiscard]] std::string url() const;
  // Any user can read a browser's arguments, so the browser gets this instead. It redirects to
  // `url`, once, for a short time, and only for a process of this user.
  std::string make_one_time_url();

  // These throw 401 or 403.
  void check_host_and_origin(serve::Exchange& exchange) const;
  void check_token(serve::Exchange& exchange) const;
  void redeem(serve::Exchange& exchange, const std::string& ticket);

 private:
  Endpoint endpoint_;
  std::string host_;
  std::string token_;
  std::mutex mutex_;
  std::string ticket_;
  Clock::time_point ticket_expires_;
};

}  // namespace cordon::ui
