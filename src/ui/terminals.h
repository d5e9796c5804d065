// The agents' terminals that pages are attached to. Output streams in one reply, and keys come in
// requests of their own, as a browser cannot put a header on a WebSocket.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "client/terminal_viewer.h"
#include "ui/calls.h"

namespace cordon::ui {

class Terminals {
 public:
  explicit Terminals(std::string state_directory) : state_directory_(std::move(state_directory)) {}

  void attach(serve::Exchange& exchange, const policy::SandboxName& name, LineStream stream);
  void type(serve::Exchange& exchange, const std::string& id);

 private:
  void relay(const std::shared_ptr<client::TerminalViewer>& viewer, LineStream& stream);

  std::string state_directory_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<client::TerminalViewer>> viewers_;
};

}  // namespace cordon::ui
