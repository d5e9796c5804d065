// The index that leads from a workspace directory's identity to the path under which its sandboxes
// and undo data are stored.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "state/state_directory.h"

namespace cordon::state {

struct WorkspaceRecord {
  static constexpr uint8_t kVersion = 1;
  std::string path;
  std::string repository;  // for a linked work tree or a submodule; otherwise empty
  std::string repository_identity;

  // What a new clone would have in common with the directory.
  std::string origin;              // the last component of git's URL for "origin"
  std::vector<std::string> names;  // the first entries at its top, sorted
  int64_t described = 0;           // when those two were read

  // These are set only during a move.
  std::vector<std::string> former_paths;
  std::vector<std::string> former_repositories;
  bool is_moving = false;

  static auto fields(auto& self) {
    return std::tie(self.path, self.repository, self.repository_identity, self.origin, self.names,
                    self.described, self.former_paths, self.former_repositories, self.is_moving);
  }
};

// Reads the project at `record.path` into the record.
void describe_project(WorkspaceRecord& record);
// Whether the project at `path` looks like a clone or a copy of the recorded one.
bool resembles(const WorkspaceRecord& record, const std::string& path);

// A record that a power cut has torn counts as missing.
std::optional<WorkspaceRecord> read_workspace(const StateDirectory& state,
                                              const std::string& identity);
std::map<std::string, WorkspaceRecord> read_workspaces(const StateDirectory& state);

// The remaining functions need this lock.
Fd lock_workspaces(const StateDirectory& state);
// Only the record of a move is flushed: a start must not wait for the disk, and the next command
// replaces a record that was lost.
void write_workspace(const StateDirectory& state, const std::string& identity,
                     const WorkspaceRecord& record);
void change_identity(const StateDirectory& state, const std::string& from, const std::string& to);
void remove_workspace(const StateDirectory& state, const std::string& identity);

}  // namespace cordon::state
