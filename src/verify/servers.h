// Decoy servers, sockets and FIFOs. They record all that arrives, and echo an HTTP request's head.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "sys/poller.h"

namespace cordon::verify {

class DecoyServers {
 public:
  // Opens a loopback port for the socket type `type`, and returns its number.
  uint16_t add_port(int type);
  // `name` is a path, or "@" followed by an abstract name.
  void add_socket(const std::string& name);
  // Opens a loopback UDP port that says of every name that it exists, and returns its number.
  uint16_t add_name_server();
  void add_fifo(const std::string& path);

  void watch(Poller& poller);

  // Whether a single sender sent both `text` and `beside`.
  [[nodiscard]] bool received(std::string_view text, std::string_view beside = "") const;

 private:
  struct Sender {
    Fd fd;
    std::string bytes;
  };

  static void receive(Sender& sender);
  void answer_lookup() const;

  Fd name_server_;
  std::vector<Fd> listeners_;
  std::list<Sender> senders_;
};

}  // namespace cordon::verify
