// The packets of the SYN tap; see confine/syn_tap.h.
#pragma once

#include <optional>
#include <string>

#include "base/address.h"
#include "sys/fd.h"

namespace cordon::guest {

struct Syn {
  Endpoint client;
  Endpoint target;
  std::string segment;  // the TCP header, and any data
};

// Returns nullopt if the log is empty, or if its next packet is not plain TCP.
std::optional<Syn> receive_syn(FdRef log);

// A packet that cannot be sent is dropped, and the client then repeats its SYN.
void resend_syn(FdRef injector, const Syn& syn);
// The client's `connect` fails with ECONNREFUSED.
void refuse_syn(FdRef injector, const Syn& syn);

}  // namespace cordon::guest
