#include "supervisor/hints.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "sys/files.h"

namespace cordon::supervisor {
namespace {

struct KnownFailure {
  std::array<std::string_view, 3> messages;
  std::string_view hint;
};

constexpr auto kKnownFailures = std::to_array<KnownFailure>({
    {{"No usable sandbox!", "The SUID sandbox helper binary", "Failed to move to new namespace"},
     "Chromium cannot start a sandbox of its own in this one; give it --no-sandbox, or add "
     "--allow-nesting"},
    {{"sudo: The \"no new privileges\" flag", "sudo must be owned by uid 0",
      "sudo: effective uid is not 0"},
     "sudo cannot gain privileges in a sandbox; to install system packages, use --image NAME "
     "--user root"},
    {{"Cannot connect to the Docker daemon at unix:///var/run/docker.sock",
      "failed to connect to the docker API at unix:///var/run/docker.sock"},
     "a sandbox never gets your Docker engine; --engine starts a private one"},
});

// How libc, Node, Python, curl and Chromium put it.
constexpr auto kRefusals = std::to_array<std::string_view>(
    {"onnection refused", "ECONNREFUSED", "t connect to server", "ERR_CONNECTION_REFUSED"});
constexpr size_t kHintContextBytes = 200;
constexpr size_t kMaxRefusedPorts = 16;

size_t find_fast(std::string_view text, std::string_view part) {
  const void* found =
      part.empty() ? nullptr : memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

// The number that closely follows a name of the loopback, as in `localhost:80`, `localhost port 80`
// and `"localhost" (127.0.0.1), port 80`.
std::optional<uint16_t> loopback_port_in(std::string_view text) {
  for (const std::string_view name : {"127.0.0.1", "localhost", "::1"}) {
    const size_t at = text.find(name);
    if (at == std::string_view::npos) continue;
    std::string_view rest = text.substr(at + name.size(), 16);
    rest.remove_prefix(std::min(rest.find_first_of("0123456789"), rest.size()));
    if (const auto port =
            parse_number<uint16_t>(rest.substr(0, rest.find_first_not_of("0123456789"))))
      return port;
  }
  return std::nullopt;
}

// A listening socket has the state 0A, and no peer.
bool host_listens_on(uint16_t port) {
  return std::ranges::any_of(
      std::array{std::pair{"tcp", 8}, std::pair{"tcp6", 32}}, [&](const auto& table) {
        const Fd file =
            try_open(kCurrentDirectory, fmt::format("/proc/net/{}", table.first), O_RDONLY);
        return file && read_all(file).find(fmt::format(":{:04X} {:0{}}:0000 0A", port, 0,
                                                       table.second)) != std::string::npos;
      });
}

}  // namespace

void Hints::feed(std::string_view output) {
  if (!tail_.empty()) scan(tail_.append(output.substr(0, kHintContextBytes)));
  if (output.size() > kHintContextBytes || tail_.empty()) {
    scan(output);
    tail_ = output.substr(output.size() - std::min(output.size(), kHintContextBytes));
  }
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kHintContextBytes));
}

void Hints::scan(std::string_view text) {
  for (size_t index = 0; index < kKnownFailures.size(); ++index) {
    for (const std::string_view message : kKnownFailures.at(index).messages) {
      if (find_fast(text, message) != std::string_view::npos) seen_.insert(index);
    }
  }
  for (const std::string_view refusal : kRefusals) {
    const size_t at = find_fast(text, refusal);
    if (at == std::string_view::npos || refused_ports_.size() >= kMaxRefusedPorts) continue;
    const size_t start = at - std::min(at, kHintContextBytes);
    if (const auto port = loopback_port_in(text.substr(start, at - start + kHintContextBytes / 2)))
      refused_ports_.insert(*port);
  }
}

std::vector<std::string> Hints::list(bool has_failed) const {
  std::vector<std::string> hints;
  hints.reserve(seen_.size());
  for (const size_t index : seen_) hints.emplace_back(kKnownFailures.at(index).hint);
  for (const uint16_t port : refused_ports_) {
    if (!has_failed || !host_listens_on(port)) continue;
    hints.push_back(fmt::format(
        "localhost is the sandbox's own; to reach the server at port {0} of your machine, add "
        "--host-port {0}",
        port));
  }
  return hints;
}

}  // namespace cordon::supervisor
