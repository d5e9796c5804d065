// The gateway's end of its socket to the supervisor: every decision goes out, and answers and new
// rules come in. No decision is dropped. While the supervisor is behind, new traffic waits.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "gateway/task.h"
#include "protocol/gateway_setup.h"

namespace cordon {

class SupervisorLink {
 public:
  // New rules replace those in `setup`.
  SupervisorLink(GatewaySetup& setup, Fd socket) : setup_(setup), socket_(std::move(socket)) {}

  // Returns when the supervisor has gone.
  Task<> listen();
  Task<> deliver();
  Task<> flush();

  // Returns once the supervisor, or a call of `begin_finishing`, says that the sandbox has ended.
  Task<> await_finishing();
  void begin_finishing();
  // Whether nobody waits for the sandbox's uploads any more.
  [[nodiscard]] bool wants_cut() const { return wants_cut_; }

  void tell(GatewayNews news);
  // Waits while the supervisor is suspended or too much is untold, and takes in the rules that have
  // come.
  Task<> keep_up();
  // Why the user refused; empty for a yes. All who ask about one destination meanwhile share it.
  Task<std::string> ask(Incident about);

 private:
  struct Asked {
    uint32_t ticket = 0;
    std::optional<std::string> refusal;
  };

  void take_rules(const GatewayAnswer& answer);
  void receive();
  void send_queued();

  GatewaySetup& setup_;
  Waitable socket_;
  bool is_closed_ = false;
  bool is_paused_ = false;
  bool is_finishing_ = false;
  bool wants_cut_ = false;
  std::string new_rules_;  // the pieces so far
  std::deque<std::string> queue_;
  std::map<std::string, uint32_t> repeats_;  // what was told a moment ago, and how often since
  std::map<std::string, std::shared_ptr<Asked>> asked_;
  uint32_t last_ticket_ = 0;
  Bell told_;
  Bell moved_;
};

}  // namespace cordon
