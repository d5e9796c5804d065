#include "gateway/token_seal.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>

#include "base/json.h"
#include "base/text.h"
#include "gateway/http_message.h"
#include "policy/request_path.h"

namespace cordon::gateway {
namespace {

// A sealed part is this mark, then in base64url a nonce, the AES-256-GCM ciphertext and its tag.
constexpr std::string_view kSealMark = "cordon-sealed-";
constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;
constexpr std::string_view kBase64Url =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

using TokenFields = std::initializer_list<std::string_view>;
// RFC 6749 and OpenID Connect; in a request also revocation (RFC 7009) and exchange (RFC 8693).
const TokenFields kReplyFields = {"access_token", "refresh_token", "id_token"};
const TokenFields kRequestFields = {"access_token", "refresh_token", "token", "subject_token"};
const TokenFields kStoredFields = {"access_token", "refresh_token", "id_token", "access",
                                   "refresh"};

using ChangeToken = std::function<std::string(const std::string&)>;
using CipherContext = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

unsigned char* raw(std::string& text, size_t offset = 0) {
  return reinterpret_cast<unsigned char*>(text.data()) + offset;
}

// `message` is a nonce, a text and a tag. The text is changed in place, and the tag is written or
// checked.
bool run_cipher(std::string key, std::string& message, bool encrypts) {
  const CipherContext context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int size = static_cast<int>(message.size() - kNonceBytes - kTagBytes);
  unsigned char* text = raw(message, kNonceBytes);
  unsigned char* tag = text + size;
  const auto pass_tag = [&](int request) {
    return EVP_CIPHER_CTX_ctrl(context.get(), request, kTagBytes, tag) == 1;
  };
  return context &&
         EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, raw(key), raw(message),
                           encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(context.get(), text, &size, text, size) == 1 &&
         (encrypts || pass_tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(context.get(), tag, &size) == 1 &&
         (!encrypts || pass_tag(EVP_CTRL_GCM_GET_TAG));
}

size_t readable_start(std::string_view token) {
  constexpr size_t kLongestPrefix = 4;
  if (token.starts_with("eyJ") && std::ranges::count(token, '.') == 2 && !token.ends_with('.'))
    return token.rfind('.') + 1;
  const size_t letters = token.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  return letters <= kLongestPrefix && token[letters] == '_' ? letters + 1 : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
Json change_json_tokens(const Json& value, TokenFields fields, const ChangeToken& change) {
  if (value.is<Json::List>()) {
    Json::List items;
    for (const Json& item : value.items())
      items.push_back(change_json_tokens(item, fields, change));
    return items;
  }
  if (!value.is<Json::Object>()) return value;
  Json::Object members = value.members();
  for (auto& [name, member] : members) {
    const bool is_token = member.is<std::string>() && std::ranges::count(fields, name) > 0;
    member = is_token ? Json(change(member.string())) : change_json_tokens(member, fields, change);
  }
  return members;
}

std::string form_decoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return policy::unescape_url(spaced);
}

std::optional<std::string> change_tokens(std::string_view body, TokenFields fields,
                                         const ChangeToken& change) {
  if (const Json json = Json::parse_or_null(body); !json.is_null()) {
    const Json changed = change_json_tokens(json, fields, change);
    return changed == json ? std::string(body) : changed.dump();
  }
  if (trim(body).find_first_of(" \t\r\n\"<{") != std::string_view::npos) return std::nullopt;
  std::vector<std::string> pairs;
  for (const std::string_view pair : split(trim(body), '&')) {
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    const std::string name = form_decoded(pair.substr(0, equals));
    pairs.push_back(std::ranges::count(fields, name) == 0
                        ? std::string(pair)
                        : name + "=" +
                              policy::escape_url(change(form_decoded(pair.substr(equals + 1)))));
  }
  return join_strings(pairs, "&");
}

}  // namespace

TokenSeal::TokenSeal(std::string_view secret) : key_(SHA256_DIGEST_LENGTH, '\0') {
  if (secret.empty() ||
      EVP_Digest(secret.data(), secret.size(), raw(key_), nullptr, EVP_sha256(), nullptr) != 1)
    fail("the login has no key");
}

std::string TokenSeal::seal(std::string_view token) const {
  if (token.empty() || token.find(kSealMark) != std::string_view::npos) return std::string(token);
  const size_t start = readable_start(token);
  std::string message =
      fmt::format("{:{}}{}{:{}}", "", kNonceBytes, token.substr(start), "", kTagBytes);
  if (RAND_bytes(raw(message), kNonceBytes) != 1 || !run_cipher(key_, message, true))
    fail("cannot seal a login's token");
  std::string text = to_base64(message);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return fmt::format("{}{}{}", token.substr(0, start), kSealMark, text);
}

std::optional<std::string> TokenSeal::open(std::string_view sealed) const {
  std::string text(sealed);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.append((4 - text.size() % 4) % 4, '=');
  std::optional<std::string> message = from_base64(text);
  if (!message || message->size() < kNonceBytes + kTagBytes || !run_cipher(key_, *message, false))
    return std::nullopt;
  return message->substr(kNonceBytes, message->size() - kNonceBytes - kTagBytes);
}

std::string TokenSeal::unseal(std::string_view text, std::vector<std::string>& opened) const {
  constexpr size_t kMaxParts = 8;  // each is searched for in the reply
  std::string plain;
  for (size_t mark = 0; (mark = text.find(kSealMark)) != std::string_view::npos;) {
    const size_t start = mark + kSealMark.size();
    const size_t end = std::min(text.find_first_not_of(kBase64Url, start), text.size());
    std::optional<std::string> token =
        opened.size() < kMaxParts ? open(text.substr(start, end - start)) : std::nullopt;
    const auto is_control = [](unsigned char byte) { return byte < ' '; };
    if (token && std::ranges::any_of(*token, is_control)) token.reset();
    plain.append(text.substr(0, token ? mark : end)).append(token.value_or(""));
    if (token) opened.push_back(std::move(*token));
    text.remove_prefix(end);
  }
  return plain.append(text);
}

std::optional<std::string> TokenSeal::seal_reply(std::string_view body) const {
  return change_tokens(body, kReplyFields,
                       [this](const std::string& token) { return seal(token); });
}

std::string TokenSeal::unseal_request(std::string_view body,
                                      std::vector<std::string>& opened) const {
  const auto change = [&](const std::string& token) { return unseal(token, opened); };
  return change_tokens(body, kRequestFields, change).value_or(std::string(body));
}

std::string TokenSeal::seal_stored(std::string_view text) const {
  const auto change = [this](const std::string& token) { return seal(token); };
  return change_tokens(text, kStoredFields, change).value_or(std::string(text));
}

}  // namespace cordon::gateway
