// How `cordon-ui` has `cordon` do the work of a request. Operations fork, take locks, block signals
// and enter namespaces, so each runs in a process of its own.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "base/address.h"

namespace cordon::protocol {

// `cordon __page METHOD CALL NAME` reads the request as JSON on its standard input, and writes the
// reply to its standard output and its notices to its standard error. NAME may be empty.
inline constexpr const char* kPageCommand = "__page";

// Its exit status. With any of these, and not 0, the output is the message.
enum class PageStatus : uint8_t { bad_request = 64, not_found, outdated, failed };

struct PageSettings {
  std::string program;  // `cordon`
  std::string state_directory;
  Endpoint endpoint;
  bool has_port = false;  // if false, it is the first of the reserved ports that is free
  std::string browser;    // the program that opens the page; may be empty

  static auto fields(auto& self) {
    return std::tie(self.program, self.state_directory, self.endpoint.address, self.endpoint.port,
                    self.has_port, self.browser);
  }
};

// The media type of a picture that cannot hold a script, by its first bytes. Otherwise empty.
inline std::string_view image_type_of(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  const bool is_riff = bytes.size() > 12 && bytes.starts_with("RIFF");
  return is_riff && bytes.substr(8, 4) == "WEBP" ? "image/webp" : "";
}

}  // namespace cordon::protocol
