// Tells a private key file by its content. Most other files are ruled out by their first line.
#include "base/text.h"
#include "masking/finder.h"
#include "masking/masking.h"

namespace cordon::masking {
namespace {

// Whether `text`, which follows a PEM header, goes on as a key does.
bool starts_with_key_body(std::string_view text) {
  while (true) {
    take_while(text, kBlanks);
    if (starts_with_any(text, {"\\n", "\\r"})) {
      take(text, 2);
    } else if (starts_with_any(text, {"Proc-Type:", "DEK-Info:", "Version:", "Comment:", "Hash:",
                                      "Charset:", "Subject:"})) {
      take_until(text, "\n");
    } else {
      const std::string_view data = take_until(text, " \t\r\n\\");
      return data.size() >= 4 && is_alnum_or(data, "+/=");
    }
  }
}

bool has_private_block(std::string_view text) {
  while (!text.empty()) {
    take(text, text.find("BEGIN "));
    take(text, 6);
    const std::string_view label = take_until(text, "-\n");
    take_while(text, "-");
    if (has_any(label, {"PRIVATE KEY", "OpenVPN Static key"}) && starts_with_key_body(text)) {
      return true;
    }
  }
  return false;
}

// The start of the string that follows the member `name`, or "".
std::string_view json_member(std::string_view text, std::string_view name) {
  take(text, text.find(name));
  take(text, name.size());
  return has(take_while(text, ": \t\r\n"), ":") && text.starts_with('"') ? text.substr(1) : "";
}

bool is_json_key(std::string_view text) {
  const std::string_view pem = json_member(text, R"("private_key")");
  if (pem.starts_with("-----BEGIN")) return has_private_block(pem.substr(0, pem.find('"')));
  const auto has_token = [&](std::string_view name) {
    const std::string_view value = json_member(text, name);
    return looks_like_token(value.substr(0, value.find('"')));
  };
  return (has(text, R"("authorized_user")") && has_token(R"("refresh_token")")) ||
         (has(text, R"("tenantId")") && has_token(R"("clientSecret")")) ||
         (has(text, R"("kty")") && has_token(R"("d")"));
}

// One SEQUENCE that fills the file. A certificate or a public key has no version number first.
bool is_der_key(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.size() < 32 || take(bytes, 1) != "\x30") return false;
  size_t length = static_cast<unsigned char>(take(bytes, 1)[0]);
  if (length == 0x81 || length == 0x82) length = big_endian(take(bytes, length - 0x80));
  if (length != bytes.size()) return false;
  constexpr std::string_view kPkcs5 = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05";
  return starts_with_any(bytes, {"\x02\x01\x00\x30"sv, "\x02\x01\x01\x30",      // PKCS #8
                                 "\x02\x01\x00\x02"sv, "\x02\x01\x01\x04"}) ||  // RSA, DSA; EC
         (bytes[0] == 0x30 && has(bytes.substr(0, 16), kPkcs5));
}

bool is_key_file(std::string_view content) {
  if (content.size() > kMaxKeyBytes) return false;
  if (is_der_key(content)) return true;
  std::string_view text = without_bom(content);
  for (take_while(text, kBlanks); text.starts_with('#'); take_while(text, kBlanks)) {
    take(text, text.find('\n'));
  }
  if (text.starts_with('{')) return is_json_key(text);
  if (starts_with_any(text, {"AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1", "PuTTY-User-Key-File-",
                             "SSH PRIVATE KEY FILE FORMAT"})) {
    return true;
  }
  // OpenSSL can write a description before the blocks.
  return starts_with_any(text, {"-----BEGIN ", "---- BEGIN ", "Bag Attributes", "Key Attributes",
                                "Certificate:", "subject=", "Private-Key:", "RSA Private-Key:",
                                "ED25519 Private-Key:"}) &&
         has_private_block(text);
}

}  // namespace

bool is_private_key(std::string_view content) { return is_key_file(content); }

}  // namespace cordon::masking
