#include "policy/keys_file.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "base/text.h"
#include "policy/named_policies.h"
#include "sys/files.h"

namespace cordon::policy {
namespace {

uint64_t count_in(const NamedPolicy::OwnKey& own, int64_t minimum) {
  const auto* count = std::get_if<int64_t>(&own.value.value());
  if (count == nullptr || *count < minimum || *count > UINT32_MAX)
    fail("{}: {}: write a whole number of at least {}, without quotes", own.origin, own.key,
         minimum);
  return *count;
}

std::string hash_in(const NamedPolicy::OwnKey& own) {
  std::string hash = own.value.is<std::string>() ? lower_case(trim(own.value.string())) : "";
  if (hash.size() != 2 * kSha256Bytes ||
      hash.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail(
        "{}: sha256: write the 64 hexadecimal digits of the key's SHA-256, in quotes, and not the "
        "key itself",
        own.origin);
  if (hash == sha256_hex("") || hash == sha256_hex("\n"))
    fail("{}: sha256: that is the hash of an empty key", own.origin);
  return hash;
}

KeyEntry entry_from(NamedPolicy table) {
  KeyEntry entry{.name = table.name, .origin = table.origin, .policy = std::move(table.policy)};
  try {
    static_cast<void>(SandboxName(entry.name));
  } catch (const Error&) {
    fail(
        "{}: a key's name has up to 64 letters, digits, '.', '_' and '-', led by a letter or digit",
        entry.origin);
  }
  for (const NamedPolicy::OwnKey& own : table.own) {
    if (own.key == "sha256") entry.sha256 = hash_in(own);
    if (own.key == "max-sandboxes") entry.max_sandboxes = count_in(own, 0);
    if (own.key == "max-rate") entry.max_rate = count_in(own, 1);
    if (own.key != "monitor") continue;
    if (!own.value.is<bool>()) fail("{}: monitor: write true or false, without quotes", own.origin);
    entry.is_monitor = own.value == Json(true);
  }
  if (entry.sha256.empty())
    fail("{}: [{}] has no sha256; `cordon serve --add-key` makes a key with its table",
         entry.origin, entry.name);
  return entry;
}

}  // namespace

std::vector<KeyEntry> parse_keys_file(std::string_view content, const std::string& file_name) {
  std::vector<KeyEntry> entries;
  std::map<std::string, std::string> names_by_hash;
  for (NamedPolicy& table : parse_named_policies(
           content, file_name, {"sha256", "max-sandboxes", "max-rate", "monitor"})) {
    const KeyEntry& entry = entries.emplace_back(entry_from(std::move(table)));
    if (const auto [other, is_new] = names_by_hash.emplace(entry.sha256, entry.name); !is_new)
      fail("{}: [{}] has the same key as [{}]", entry.origin, entry.name, other->second);
  }
  return entries;
}

std::string read_keys_file(const std::string& path) {
  constexpr size_t kMaxSize = 8 << 20;
  const Fd file = try_open(kCurrentDirectory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) fail("cannot read the keys in {}: {}", path, describe_errno(errno));
  const Stat status = stat_of(file);
  if (!S_ISREG(status.st_mode)) fail("cannot read the keys in {}: it is not a regular file", path);
  if ((status.st_mode & S_IWOTH) != 0)
    fail("every user could add a key to {0}; run `chmod o-w {0}`", path);
  return read_all(file, kMaxSize);
}

}  // namespace cordon::policy
