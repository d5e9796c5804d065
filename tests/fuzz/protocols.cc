// Frames from a guest or another machine, and requests from the server's clients.
#include <sys/socket.h>

#include "base/codec.h"
#include "protocol/channel.h"
#include "protocol/remote_messages.h"
#include "serve/rpc.h"
#include "serve/uploads.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

using namespace std::string_literals;

// Whatever decodes must encode to the same message again.
template <typename Variant>
void check_round_trip(std::string_view bytes) {
  const std::string written = encoded(decoded<Variant>(bytes, "the input"));
  REQUIRE(encoded(surely([&] { return decoded<Variant>(written, "a message"); })) == written);
}

void frames(std::string_view input) {
  while (const auto frame = take_frame(input, protocol::kMaxGuestFrameSize, "the input"))
    check_round_trip<protocol::GuestToSupervisor>(*frame);
}

template <typename... Kinds>
std::vector<std::variant<Kinds...>> one_of_each(const std::variant<Kinds...>& /*any*/) {
  return {Kinds()...};
}

Strings frames_seeds() {
  Strings seeds;
  for (const protocol::GuestToSupervisor& message : one_of_each(protocol::GuestToSupervisor()))
    append_frame(seeds.emplace_back(), message);
  return seeds;
}

void remote_messages(std::string_view input) { check_round_trip<protocol::AgentToProxy>(input); }

Strings remote_messages_seeds() {
  Strings seeds;
  for (const protocol::AgentToProxy& message : one_of_each(protocol::AgentToProxy()))
    seeds.push_back(encoded(message));
  return seeds;
}

void read_upload(serve::Exchange& exchange) {
  serve::PieceSource source = [&] { return exchange.read_piece(); };
  if (exchange.header("content-encoding") == "gzip") source = serve::gunzip(source, 1 << 20);
  serve::Form form(exchange.header("content-type"), source);
  for (std::string name; form.next_file(name);) {
    while (!form.read().empty()) {
    }
  }
}

void api(std::string_view input) {
  auto [own_end, peer_end] = make_socket_pair();
  write_all(own_end, input, "the request");
  shutdown(own_end.get(), SHUT_WR);
  serve::ClientConnection connection(std::move(peer_end), nullptr);
  serve::Exchange exchange(connection);
  try {
    exchange.read_head(Clock::now() + serve::kClientTimeout);
    if (exchange.is("POST", "/files")) return read_upload(exchange);
    const Json json = serve::is_rpc(exchange.path()) ? serve::RpcStream(exchange).request()
                                                     : exchange.read_json();
    const std::string text = json.dump();
    REQUIRE(text.find('\n') == std::string::npos);
    surely([&] { return Json::parse(text); });
  } catch (const serve::Hangup&) {
    return;
  }
}

Strings api_seeds() {
  const auto request = [](const char* path, const char* type, const std::string& body) {
    return fmt::format(
        "POST {} HTTP/1.1\r\nHost: h\r\nContent-Type: {}\r\nContent-Encoding: identity\r\n"
        "Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n",
        path, type, body.size(), body);
  };
  return {request("/sandboxes?a=%20&b", "application/json", R"({"a":[1,-2.5e3,null,"\u00e9"]})"),
          request("/process.Process/Start", "application/connect+json", "\0\0\0\0\12{\"a\":true}"s),
          request("/files", "multipart/form-data; boundary=b",
                  "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22\"\r\n\r\n"
                  "x\r\n--b--\r\n")};
}

const Registration kProtocols[] = {{"frames", {frames, frames_seeds}},
                                   {"remote-messages", {remote_messages, remote_messages_seeds}},
                                   {"api", {api, api_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
