// The page's listening socket, which every gateway recognises and refuses.
#pragma once

#include "protocol/page_call.h"
#include "sys/fd.h"

namespace cordon::ui {

// Throws if the port is taken, or if a gateway could not tell the socket from another.
Fd listen_for_page(const protocol::PageSettings& settings);

}  // namespace cordon::ui
