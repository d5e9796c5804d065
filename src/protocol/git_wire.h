// Git's own formats for talking to a remote: URLs, pkt-lines and the commands of a push. See
// gitprotocol-common(5) and gitprotocol-pack(5).
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.h"

namespace cordon::protocol {

struct GitUrl {
  bool is_ssh = false;  // otherwise it is HTTP or HTTPS
  std::string login;    // what precedes the "@"
  std::string host;
  std::string port;
  std::string path;
};
// Returns nullopt for a local path, any other transport, and what ssh could take for an option.
std::optional<GitUrl> parse_git_url(std::string_view url);
// The URL without what may be a credential: its query, and any login but ssh's user name.
std::string without_login(std::string_view url);

inline constexpr std::string_view kFlushPkt = "0000";
inline constexpr std::string_view kResponseEndPkt = "0002";
inline constexpr size_t kPktHeaderBytes = 4;
inline constexpr size_t kMaxPktPayload = 65516;

std::string make_pkt(std::string_view payload);
// One pkt-line with its header, and no byte more. Empty at EOF. Throws if it is malformed.
std::string read_pkt(FdRef source);
// The same, where EOF is an error.
std::string expect_pkt(FdRef source);
// The payload, without a final newline.
std::string_view pkt_text(std::string_view pkt);

struct RefUpdate {
  std::string before;
  std::string after;
  std::string ref;

  [[nodiscard]] bool creates() const;
  [[nodiscard]] bool deletes() const;
  [[nodiscard]] bool moves() const { return !creates() && !deletes(); }
};

struct PushCommands {
  std::vector<std::string> shallow;
  std::vector<RefUpdate> updates;
  std::vector<std::string> capabilities;

  // The pkt-lines, with the flush that ends them.
  [[nodiscard]] std::string text() const;
};
// Reads up to the flush. Throws on anything but `shallow` lines and commands, or on too many.
PushCommands read_push_commands(FdRef source);

// Whether `text` is a SHA-1 or a SHA-256 in lower-case hexadecimal.
bool is_hex_id(std::string_view text);

// Calls `take` with each piece that `source` gives, until EOF.
void read_pieces(FdRef source, const std::function<void(std::string_view)>& take);

}  // namespace cordon::protocol
