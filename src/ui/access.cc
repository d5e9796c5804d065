#include "ui/access.h"

#include <netinet/in.h>
#include <unistd.h>

#include <cstring>

#include "base/text.h"
#include "serve/guards.h"
#include "sys/files.h"

namespace cordon::ui {
namespace {

constexpr size_t kSecretBytes = 32;
constexpr std::chrono::minutes kTicketLifetime(2);

// As /proc/net/tcp has it: each 32 bits of the address in the machine's byte order.
std::string proc_net_text(const Endpoint& endpoint) {
  const SocketAddress address(endpoint, AF_INET6);
  std::array<uint32_t, 4> words{};
  std::memcpy(words.data(), &reinterpret_cast<const sockaddr_in6&>(address.storage).sin6_addr,
              sizeof words);
  std::string text;
  for (const uint32_t word : std::span(words).last(endpoint.address.is_v4() ? 1 : 4))
    text += fmt::format("{:08X}", word);
  return fmt::format("{}:{:04X}", text, endpoint.port);
}

// The owner of the other end of a loopback connection.
std::optional<uid_t> owner_of_peer(FdRef socket, const Endpoint& own) {
  SocketAddress address;
  if (getpeername(socket.get(), address.get(), &address.size) < 0) return std::nullopt;
  const std::string established =
      fmt::format("{} {} 01 ", proc_net_text(address.endpoint().value()), proc_net_text(own));
  const std::string table =
      read_file(kCurrentDirectory, own.address.is_v4() ? "/proc/net/tcp" : "/proc/net/tcp6");
  for (const std::string_view line : split(table, '\n')) {
    if (line.find(established) != std::string_view::npos)
      return parse_number<uid_t>(split(line, ' ').at(7));
  }
  return std::nullopt;
}

}  // namespace

Access::Access(const Endpoint& endpoint)
    : endpoint_(endpoint), host_(endpoint.text()), token_(random_hex(kSecretBytes)) {
  if (endpoint.port == 80) host_.erase(host_.rfind(':'));
}

std::string Access::url() const { return fmt::format("http://{}/#token={}", host_, token_); }

std::string Access::make_one_time_url() {
  const std::lock_guard lock(mutex_);
  ticket_ = random_hex(kSecretBytes);
  ticket_expires_ = Clock::now() + kTicketLifetime;
  return fmt::format("http://{}/open/{}", host_, ticket_);
}

// Not even "localhost" is taken: a browser may resolve it to the other loopback address, where a
// sandbox can be published on the same port. Another port of this host may be a sandbox's too.
void Access::check_host_and_origin(serve::Exchange& exchange) const {
  if (exchange.header("host") != host_)
    serve::refuse(403, "this page is served only as http://{}/", host_);
  const std::string origin = exchange.header("origin");
  if (!origin.empty() && origin != "http://" + host_)
    serve::refuse(403, "a page of another origin may not use this server");
}

void Access::check_token(serve::Exchange& exchange) const {
  if (!serve::matches_secret(exchange.header("authorization"), "Bearer " + token_))
    serve::refuse(401, "the token is missing or old; open the URL that `cordon ui` has printed");
}

void Access::redeem(serve::Exchange& exchange, const std::string& ticket) {
  const std::lock_guard lock(mutex_);
  if (!serve::matches_secret(ticket, ticket_) || Clock::now() > ticket_expires_ ||
      owner_of_peer(exchange.socket(), endpoint_) != geteuid())
    serve::refuse(403, "this link is used up; open the URL that `cordon ui` has printed");
  ticket_.clear();
}

}  // namespace cordon::ui
