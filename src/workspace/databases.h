// A SQLite database and its journal files are one unit: a mixture of two sides' files, or a file
// that is replaced while a program has it open, corrupts it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "workspace/change.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// The database's own path comes first.
inline constexpr auto kDatabaseSuffixes =
    std::to_array<std::string_view>({"", "-wal", "-shm", "-journal"});

// `path` without the suffix of a journal file.
std::string_view database_of(std::string_view path);
bool is_database(TreeReader& tree, std::string_view path);
// Whether `path` is one of the files that accompany a database.
bool is_journal(TreeReader& tree, std::string_view path);
// Whether `path` is a part of a database that some process has open.
bool is_open_database(TreeReader& tree, std::string_view path);
// Whether some process has the regular file at `path` open for writing.
bool is_open_for_writing(TreeReader& tree, std::string_view path);
// The same for an open file. It is also true if that cannot be told, as for another user's file.
bool may_have_writer(FdRef file);
// Whether a process would go on writing to the old file if `path` were replaced or removed.
bool is_in_use(TreeReader& tree, std::string_view path);

// Makes the changes to each database conflict together, and adds the removal of the journal files
// that only the host has. `changes` stay in path order.
void group_databases(Versions& versions, std::vector<Change>& changes);

}  // namespace cordon::workspace
