// The file of `cordon serve --keys`: a table for each API key, with its hash, quota and policy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/policy.h"

namespace cordon::policy {

struct KeyEntry {
  std::string name;    // valid as a SandboxName
  std::string origin;  // "FILE:LINE"
  std::string sha256;  // of the key, in lower-case hexadecimal
  std::optional<uint64_t> max_sandboxes;
  std::optional<uint64_t> max_rate;
  bool is_monitor = false;
  PolicyFile policy;
};

// An error gives the line, and never the value of `sha256`, which may be a key pasted by mistake.
std::vector<KeyEntry> parse_keys_file(std::string_view content, const std::string& file_name);

// Throws if the file cannot be read, or if everyone may write it.
std::string read_keys_file(const std::string& path);

}  // namespace cordon::policy
