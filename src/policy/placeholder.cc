#include "policy/placeholder.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

// A longer prefix comes before one that it starts with.
constexpr auto kTokenPrefixes = std::to_array<std::string_view>(
    {"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-",  "sk-proj-", "sk-svcacct-", "sk-or-v1-",
     "sk-",           "github_pat_",   "ghp_",     "gho_",     "ghu_",        "ghs_",
     "glpat-",        "xoxb-",         "xoxp-",    "xapp-",    "AIza",        "AKIA",
     "ASIA",          "npm_",          "pypi-",    "hf_",      "gsk_",        "xai-",
     "sk_live_",      "sk_test_",      "rk_live_", "ntn_",     "lin_api_"});

}  // namespace

std::string plain_placeholder(std::string_view name) {
  return fmt::format("cordon-{}-placeholder", name);
}

std::string placeholder_for(std::string_view name, std::string_view value) {
  constexpr size_t kShortestBody = 16;
  const auto* prefix = std::ranges::find_if(
      kTokenPrefixes, [&](std::string_view each) { return value.starts_with(each); });
  const auto is_in_token = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '-' || byte == '_';
  };
  if (prefix == kTokenPrefixes.end() || value.size() < prefix->size() + kShortestBody ||
      !std::ranges::all_of(value, is_in_token))
    return plain_placeholder(name);
  std::string body = fmt::format("cordon{}placeholder", sha256_hex(name).substr(0, 8));
  body.resize(value.size() - prefix->size(), '0');
  if (*prefix == "AKIA" || *prefix == "ASIA")
    std::ranges::transform(body, body.begin(),
                           [](unsigned char byte) { return std::toupper(byte); });
  // This kind has a second underscore, after 22 letters.
  if (*prefix == "github_pat_" && body.size() > 26) body[22] = '_';
  return fmt::format("{}{}", *prefix, body);
}

}  // namespace cordon::policy
