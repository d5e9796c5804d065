#include "policy/sandbox_name.h"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "base/error.h"
#include "base/path.h"

namespace cordon::policy {
namespace {

bool may_lead(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }
bool may_follow(char letter) {
  return may_lead(letter) || letter == '.' || letter == '_' || letter == '-';
}

}  // namespace

SandboxName::SandboxName(std::string_view text) : text_(text) {
  if (text.empty() || text.size() > 64 || !may_lead(text.front()) ||
      !std::ranges::all_of(text, may_follow)) {
    fail(
        "'{}' is not a sandbox name; use up to 64 letters, digits, '.', '_' and '-', led by a "
        "letter or digit",
        text);
  }
}

SandboxName SandboxName::default_for(std::string_view workspace) {
  // FNV-1a. Stored sandboxes are found by this hash, so it must never change.
  uint32_t hash = 2166136261U;
  for (const char byte : workspace) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  return after(workspace, fmt::format("{:08x}", hash));
}

SandboxName SandboxName::after(std::string_view workspace, std::string_view suffix) {
  std::string stem;
  for (const char letter : base_name(workspace).substr(0, 32)) {
    if (stem.empty() ? may_lead(letter) : may_follow(letter)) stem += letter;
  }
  return SandboxName(fmt::format("{}-{}", stem.empty() ? "project" : stem, suffix));
}

}  // namespace cordon::policy
