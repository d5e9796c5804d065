// What the user asked for, as a plain value. Paths are as they were written.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/network.h"
#include "sys/capabilities.h"

namespace cordon {

enum class WorkspaceMode { staged, copy, direct, readonly };
std::string_view name_of(WorkspaceMode mode);
WorkspaceMode parse_workspace_mode(std::string_view text);

struct Variable {
  std::string name;
  std::optional<std::string> value;  // none: the caller's own value, if there is one
  bool operator==(const Variable&) const = default;
};

struct Limits {
  std::optional<uint64_t> memory;  // bytes
  std::optional<uint64_t> cpus;    // thousandths of a processor
  std::optional<uint64_t> pids;
  std::optional<uint64_t> disk;  // bytes
  std::optional<std::chrono::milliseconds> timeout;
};

struct Policy {
  std::string backend = "namespace";

  std::optional<std::string> workspace;
  WorkspaceMode mode = WorkspaceMode::staged;
  std::optional<std::string> workdir;
  std::vector<std::string> read_only;
  std::vector<std::string> read_write;
  std::vector<std::string> hidden;
  std::vector<std::string> sockets;
  std::vector<std::string> devices;

  std::vector<Variable> variables;
  std::vector<std::string> variable_files;
  CapabilitySet capabilities = 0;
  bool allow_nesting = false;

  NetworkPolicy network;
  Limits limits;
};

}  // namespace cordon
