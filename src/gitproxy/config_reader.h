// Reads the user's own git settings, credentials included.
//
// The user's git parses each file and judges each condition of an include. The includes are
// followed here, so that git never opens the real repository, or any other file that a workload may
// have written, and so that every file that counts is known, also a missing one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gitproxy/host_tools.h"

namespace cordon::gitproxy {

struct ReadSetting {
  protocol::GitSetting setting;
  std::string origin;  // the file; empty for the environment
};

class ConfigReader {
 public:
  // Without a `branch`, each `onbranch` include becomes a part of its own.
  ConfigReader(const protocol::GitScope& scope, const HostTools& tools, std::string scratch,
               std::optional<std::string> branch);

  // In git's order, with each include replaced by its settings.
  std::vector<ReadSetting> read();

  // Adds `path` to the sources. Returns nullopt if a workload or a project may have supplied it.
  std::optional<ResolvedPath> consult(const std::string& path);
  // With "~/" expanded. Empty for a relative path.
  [[nodiscard]] std::string expand(const std::string& path) const;

  // The sources and the untrusted files, so far.
  protocol::GitSettings result;

 private:
  [[nodiscard]] std::string system_file() const;
  void read_file(const std::string& path, uint32_t part, int depth);
  void read_identity(const std::string& path, uint32_t part);
  void take_list(std::string_view list, const std::string& file, uint32_t part, int depth);
  bool holds(const std::string& condition, const std::string& file);
  bool holds_in(const std::string& condition, const std::string& git_directory);
  const std::string& probe_root();

  const protocol::GitScope& scope_;
  const HostTools& tools_;
  std::string scratch_;
  std::optional<std::string> branch_;
  std::optional<TemporaryDirectory> probe_;
  std::vector<ReadSetting> settings_;
  uint32_t last_part_ = 0;
  size_t files_read_ = 0;
};

}  // namespace cordon::gitproxy
