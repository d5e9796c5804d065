// Connects to a remote with the user's own ssh, or with git's own HTTP client, so that keys,
// agents, jump hosts, credential helpers, proxies and client certificates all work as they do
// outside.
#pragma once

#include <string>
#include <string_view>

#include "gitproxy/remote.h"

namespace cordon::gitproxy {

// `service` is "git-upload-pack" or "git-receive-pack".
Child start_ssh(const Call& call, const Remote& remote, std::string_view service);

// git-remote-https, which takes the commands of gitremote-helpers(7).
//
// It has a command for relaying a fetch in protocol version 2. For anything else it runs `git
// send-pack` or `git fetch-pack` and relays for that. This program takes their place, so the host's
// git never reads an object of the sandbox's.
class HttpClient {
 public:
  HttpClient(const Call& call, const Remote& remote);

  // Returns false if the server has only version 0. Otherwise each request on `child.input` ends
  // with a flush, and each response on `child.output` with kResponseEndPkt.
  bool connect_version_2();
  // Gives git-remote-https a "push" or "fetch" command, and returns the connection of the program
  // that it runs for that. The server's advertisement comes first, and then the responses as they
  // are.
  FdRef take_over(std::string_view command);
  // After `take_over`: adds to the body of a request, and sends it.
  void add_to_request(std::string_view bytes) const;
  void end_request() const;
  // Throws with git's own words, if it has failed.
  void explain_failure();

  Child child;

 private:
  Fd directory_;
  Fd listener_;
  Fd connection_;
};

// `main`, when git-remote-https has run this program as `git`.
int stand_in_for_git(char** argv);

}  // namespace cordon::gitproxy
