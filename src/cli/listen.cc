#include "cli/listen.h"

#include "base/error.h"
#include "base/text.h"
#include "policy/host.h"

namespace cordon::cli {

Endpoint parse_listen(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string name = colon == std::string::npos ? "localhost" : text.substr(0, colon);
  const auto host = name == "localhost" ? policy::Host{"", kLoopback4} : policy::parse_host(name);
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!host || host->is_name() || !port) fail("write it as ADDR:PORT, such as 127.0.0.1:3111");
  return {host->address, *port};
}

}  // namespace cordon::cli
