// The decoys that can be sent to. They keep all that arrives, and echo an HTTP request's head.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "sys/poller.h"

namespace cordon {

class DecoyServers {
 public:
  // On the loopback. Returns the port.
  uint16_t add_port(int type);
  // A path, or "@" and an abstract name.
  void add_socket(const std::string& name);
  void add_fifo(const std::string& path);

  void watch(Poller& poller);

  // Whether one sender's bytes held both texts.
  [[nodiscard]] bool heard(std::string_view text, std::string_view beside = "") const;

 private:
  struct Sender {
    Fd fd;
    std::string bytes;
  };

  static void receive(Sender& sender);

  std::vector<Fd> listeners_;
  std::list<Sender> senders_;
};

}  // namespace cordon
