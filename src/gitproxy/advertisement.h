// The refs and capabilities with which a server of protocol version 0 begins.
#pragma once

#include <functional>
#include <string_view>

#include "sys/fd.h"

namespace cordon::gitproxy {

// Passes it to `send`, with only the capabilities whose names `keeps` accepts. `on_ref` gets the id
// and the name of each ref.
void relay_advertisement(
    FdRef server, const std::function<void(std::string_view bytes)>& send,
    const std::function<bool(std::string_view name)>& keeps,
    const std::function<void(std::string_view id, std::string_view ref)>& on_ref = nullptr);

}  // namespace cordon::gitproxy
