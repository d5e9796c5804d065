// What cordon-ssh has the guest program do inside a sandbox, by running it as a command.
#pragma once

namespace cordon::protocol {

// Speaks version 3 of SFTP on standard input and output.
inline constexpr const char* kGuestSftpArgument = "--sftp";

// Followed by a host and a port. A host that starts with a slash is a Unix socket. Prints
// kDialConnected once connected, and then relays standard input and output.
inline constexpr const char* kGuestDialArgument = "--dial";
inline constexpr char kDialConnected = '+';
inline constexpr int kDialHasNoSockets = 3;  // its exit status if the backend forbids them

}  // namespace cordon::protocol
