#include "protocol/git_wire.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon::protocol {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr size_t kMaxPushedRefs = 1000;
constexpr size_t kMaxShallowCommits = 100'000;
constexpr size_t kMaxRefNameBytes = 1000;

// For "[LOGIN@]HOST[:PORT]", where HOST may be in brackets.
GitUrl parse_git_authority(std::string_view text) {
  GitUrl url;
  if (const size_t at = text.rfind('@'); at != kAbsent) {
    url.login = text.substr(0, at);
    text.remove_prefix(at + 1);
  }
  if (const size_t colon = text.rfind(':'); colon != kAbsent && !text.ends_with(']')) {
    url.port = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  url.host = text;
  return url;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '%' && at + 2 < text.size();
    const uint8_t byte =
        is_escape ? parse_number<uint8_t>(text.substr(at + 1, 2), 16).value_or(0) : 0;
    decoded += byte != 0 ? static_cast<char>(byte) : text[at];
    if (byte != 0) at += 2;
  }
  return decoded;
}

std::optional<GitUrl> parse_with_scheme(std::string_view scheme, std::string_view rest) {
  const bool is_ssh = scheme == "ssh" || scheme == "git+ssh" || scheme == "ssh+git";
  if (!is_ssh && scheme != "https" && scheme != "http") return std::nullopt;
  const std::string text = is_ssh ? percent_decoded(rest) : std::string(rest);
  const size_t slash = std::min(text.find('/'), text.size());
  GitUrl url = parse_git_authority(std::string_view(text).substr(0, slash));
  url.is_ssh = is_ssh;
  url.path = text.substr(slash);
  return url;
}

// For "[USER@]HOST:PATH". A slash before the colon makes it a local path.
std::optional<GitUrl> parse_scp_form(std::string_view text) {
  const size_t bracket = text.find("]:");
  const size_t colon =
      text.find('[') < text.find(':') && bracket != kAbsent ? bracket + 1 : text.find(':');
  if (colon == kAbsent || text.find('/') < colon || text.substr(colon).starts_with("::"))
    return std::nullopt;
  GitUrl url = parse_git_authority(text.substr(0, colon));
  url.is_ssh = true;
  url.path = text.substr(colon + 1);
  return url;
}

RefUpdate parse_ref_update(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() != 3 || !is_hex_id(words[0]) || !is_hex_id(words[1]) ||
      words[0].size() != words[1].size() || words[2].size() > kMaxRefNameBytes)
    fail("a command of the push is malformed");
  return {std::string(words[0]), std::string(words[1]), std::string(words[2])};
}

}  // namespace

std::optional<GitUrl> parse_git_url(std::string_view url) {
  const size_t end = url.find("://");
  std::optional<GitUrl> parsed = end == kAbsent
                                     ? parse_scp_form(url)
                                     : parse_with_scheme(url.substr(0, end), url.substr(end + 3));
  if (!parsed || parsed->host.empty()) return std::nullopt;
  if (!parsed->is_ssh) return parsed;
  if (parsed->path.starts_with("/~")) parsed->path.erase(0, 1);
  // An ssh before 9.6 would pass a shell's characters on to a ProxyCommand.
  const std::string target = parsed->login + parsed->host;
  const bool is_plain = target.find_first_of("'`\"$\\;&<>|(){} ") == kAbsent &&
                        printable(target) == target && !parsed->login.starts_with('-') &&
                        !parsed->host.starts_with('-') && !parsed->path.starts_with('-');
  const bool has_sound_port = parsed->port.empty() || parse_number<uint16_t>(parsed->port);
  return is_plain && has_sound_port && !parsed->path.empty() ? parsed : std::nullopt;
}

std::string without_login(std::string_view url) {
  const size_t end = url.find("://");
  if (end == kAbsent) return std::string(url);
  const std::string_view start = url.substr(0, end + 3);
  std::string_view rest = url.substr(start.size());
  // People do not escape their passwords, so one may hold a slash.
  if (const size_t at = rest.rfind('@'); at != kAbsent) {
    const std::string_view first = rest.substr(0, std::min(at, rest.find('/')));
    const size_t colon = first.find(':');
    const bool has_password =
        colon != kAbsent &&
        (first.size() == at || !parse_number<uint16_t>(first.substr(colon + 1)));
    if (has_password || (at < rest.find('/') && start.find("ssh") == kAbsent))
      rest.remove_prefix(at + 1);
  }
  return std::string(start).append(rest.substr(0, rest.find('?')));
}

std::string make_pkt(std::string_view payload) {
  if (payload.size() > kMaxPktPayload) fail("a pkt-line would be too long");
  return fmt::format("{:04x}{}", payload.size() + kPktHeaderBytes, payload);
}

std::string read_pkt(FdRef source) {
  std::string pkt(kPktHeaderBytes, '\0');
  const std::string_view header = read_up_to(source, pkt);
  if (header.empty()) return "";
  const size_t size = parse_number<uint16_t>(header, 16).value_or(UINT16_MAX);
  if (header.size() < kPktHeaderBytes || size == 3 || size > kMaxPktPayload + kPktHeaderBytes)
    fail("a pkt-line is malformed");
  if (size <= kPktHeaderBytes) return pkt;
  pkt.resize(size);
  if (read_up_to(source, std::span(pkt).subspan(kPktHeaderBytes)).size() < size - kPktHeaderBytes)
    fail("a pkt-line was cut short");
  return pkt;
}

std::string expect_pkt(FdRef source) {
  std::string pkt = read_pkt(source);
  if (pkt.empty()) fail("the other end hung up");
  return pkt;
}

std::string_view pkt_text(std::string_view pkt) {
  pkt.remove_prefix(std::min(pkt.size(), kPktHeaderBytes));
  if (pkt.ends_with('\n')) pkt.remove_suffix(1);
  return pkt;
}

bool RefUpdate::creates() const { return before.find_first_not_of('0') == kAbsent; }
bool RefUpdate::deletes() const { return after.find_first_not_of('0') == kAbsent; }

std::string PushCommands::text() const {
  std::string text;
  for (const std::string& id : shallow) text += make_pkt("shallow " + id + "\n");
  std::string tail = std::string(1, '\0') + " " + join_strings(capabilities, " ");
  for (const auto& [before, after, ref] : updates)
    text += make_pkt(fmt::format("{} {} {}{}", before, after, ref, std::exchange(tail, {})));
  return text.append(kFlushPkt);
}

PushCommands read_push_commands(FdRef source) {
  constexpr std::string_view kShallow = "shallow ";
  PushCommands commands;
  for (std::string pkt; !(pkt = read_pkt(source)).empty();) {
    if (pkt == kFlushPkt) return commands;
    const std::string_view line = pkt_text(pkt);
    if (line.starts_with(kShallow) && is_hex_id(line.substr(kShallow.size()))) {
      if (commands.shallow.size() == kMaxShallowCommits) fail("the push is too shallow");
      commands.shallow.emplace_back(line.substr(kShallow.size()));
      continue;
    }
    if (commands.updates.size() == kMaxPushedRefs)
      fail("a push may change at most {} refs", kMaxPushedRefs);
    const size_t end = std::min(line.find('\0'), line.size());
    if (commands.updates.empty() && end < line.size()) {
      for (const std::string_view word : split(line.substr(end + 1), ' '))
        commands.capabilities.emplace_back(word);
    }
    commands.updates.push_back(parse_ref_update(line.substr(0, end)));
  }
  return {};
}

bool is_hex_id(std::string_view text) {
  return (text.size() == 2 * kSha1Bytes || text.size() == 2 * kSha256Bytes) &&
         text.find_first_not_of("0123456789abcdef") == kAbsent;
}

void read_pieces(FdRef source, const std::function<void(std::string_view)>& take) {
  std::array<char, kMaxPktPayload> buffer;
  const auto read_some = [&] { return read(source.get(), buffer.data(), buffer.size()); };
  while (const ssize_t count = check(retry(read_some), "read git's data"))
    take({buffer.data(), static_cast<size_t>(count)});
}

}  // namespace cordon::protocol
