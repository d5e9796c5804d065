// Checks and routes the page's requests, and serves its files.
#pragma once

#include <atomic>

#include "protocol/page_call.h"
#include "serve/server.h"
#include "ui/access.h"
#include "ui/calls.h"
#include "ui/terminals.h"

namespace cordon::ui {

class PageRouter : public serve::Handler {
 public:
  PageRouter(const protocol::PageSettings& settings, Access& access);

  void answer(serve::Exchange& exchange, const std::function<void()>& on_authenticated) override;
  void begin_closing() override { is_closing_ = true; }

 private:
  void route(serve::Exchange& exchange, const std::function<void()>& on_authenticated);
  void route_api(serve::Exchange& exchange);
  void send_file(serve::Exchange& exchange, const std::string& name);

  Access& access_;
  std::string files_;
  Calls calls_;
  Terminals terminals_;
  std::atomic<bool> is_closing_ = false;
};

}  // namespace cordon::ui
