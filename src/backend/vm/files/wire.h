// FUSE messages, as they cross a virtio-serial port between the relay in the VM and the server.
#pragma once

#include <linux/fuse.h>

#include <array>
#include <string>
#include <string_view>

#include "base/error.h"
#include "protocol/init_protocol.h"

namespace cordon::backend::vm {

// How long the VM's kernel may trust what it has been told. Each has a FUSE connection of its own.
enum class Caching {
  read_only,  // until the server revokes it; even `open` asks nothing
  exclusive,  // until the server revokes it, as mostly the VM makes the changes
  none,       // the host's processes change these files freely
};

struct Share {
  protocol::vm::Step::Kind kind;
  Caching caching;
  int port;
  const char* name;
};
inline constexpr std::array kShares = {
    Share{protocol::vm::Step::Kind::cached, Caching::read_only, 3, "cached"},
    Share{protocol::vm::Step::Kind::exclusive, Caching::exclusive, 4, "exclusive"},
    Share{protocol::vm::Step::Kind::live, Caching::none, 5, "live"}};

inline constexpr uint32_t kMaxTransfer = 256 << 10;
inline constexpr uint32_t kMaxMessage = kMaxTransfer + 4096;

// A notification with this code holds a reply, which must follow the notifications before it.
inline constexpr int32_t kOrderedReply = 1000;

// One with this code holds the path of a directory, which the relay lists. That gives the kernel
// many entries in one round trip, which it would otherwise look up one by one.
inline constexpr int32_t kPrefetch = 1001;

// The position after a directory's last entry. The relay answers a read from there by itself.
inline constexpr uint64_t kEndOfListing = INT64_MAX;

// The only extended attributes that are passed on. The others give rights on the host.
inline constexpr std::string_view kUserAttributes = "user.";

// Throws the errno for a request's reply.
[[noreturn]] inline void refuse(int error) { throw Error("", error); }

template <typename Struct>
std::string_view bytes_of(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A reply, or with a `unique` of 0 a notification whose code is `error`.
inline std::string message_of(uint64_t unique, int32_t error, std::string_view body = {}) {
  const fuse_out_header header{static_cast<uint32_t>(sizeof(fuse_out_header) + body.size()), error,
                               unique};
  return std::string(bytes_of(header)).append(body);
}

// Takes a request apart. It may be hostile, and one that is malformed gets EINVAL.
class Request {
 public:
  explicit Request(std::string_view bytes) : rest_(bytes), header_(take<fuse_in_header>()) {}

  [[nodiscard]] const fuse_in_header& header() const { return header_; }

  template <typename Struct>
  Struct take() {
    Struct value;
    take_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view take_bytes(size_t count) {
    if (count > rest_.size()) refuse(EINVAL);
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string take_text() {
    std::string text(take_bytes(rest_.find('\0')));
    rest_.remove_prefix(1);
    return text;
  }

  // One component of a path, which cannot lead out of its directory.
  std::string take_name() {
    std::string name = take_text();
    if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
      refuse(EINVAL);
    return name;
  }

 private:
  std::string_view rest_;
  fuse_in_header header_;
};

}  // namespace cordon::backend::vm
