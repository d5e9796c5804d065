// Keeps the versions that a tree was given, by their fingerprints, for three-way merges and diffs.
// For a file that git has, only the blob's id is kept. The store is a directory of segment files
// that are never changed, so forks and checkpoints share them by hard links.
#pragma once

#include <map>
#include <set>
#include <string>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

inline constexpr const char* kBaseStore = "bases";

// Whether a merge or a diff could use this version of the file at `shown_path`.
bool is_worth_keeping_as_base(std::string_view shown_path, std::string_view content);

// Writes one segment. A base that cannot be written is left out, and a later merge of that file is
// then a conflict.
class BaseWriter {
 public:
  explicit BaseWriter(const StagedTree& tree) : storage_(tree.storage()) {}
  BaseWriter(const BaseWriter&) = delete;
  BaseWriter& operator=(const BaseWriter&) = delete;
  ~BaseWriter() { flush(); }

  void add(std::string_view fingerprint, std::string_view content);
  void add_blob(std::string_view fingerprint, std::string_view id);
  // Returns whether everything has been written.
  bool flush() noexcept;

 private:
  void add_record(std::string_view fingerprint, bool is_blob, std::string_view bytes);

  FdRef storage_;
  Fd segment_;
  std::string pending_;
  bool has_failed_ = false;
};

struct StoredBase {
  bool is_blob = false;
  std::string bytes;  // the content, or a blob's id
};
std::map<std::string, StoredBase> find_stored_bases(const StagedTree& tree,
                                                    const std::set<std::string>& fingerprints);

// Once there are many segments, joins the small ones and drops what the manifest no longer needs.
void compact_bases(const StagedTree& tree);

// Gives the storage `to` the segments and the base indexes of `from`.
void link_bases(FdRef from, FdRef to);

// The storage also has a copy of each base index, under its entry's fingerprint. With `replaces`,
// one that has other stat data gives way.
void keep_base_index(const StagedTree& tree, const ManifestEntry& entry, std::string_view bytes,
                     bool replaces);
std::optional<std::string> read_base_index(const StagedTree& tree, const std::string& path);

}  // namespace cordon::workspace
