// The files that COPY, ADD and a bind mount read: a stage's, the context's, or a single one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "image/stack.h"

namespace cordon::ops {

struct FileContent {
  Fd file;  // at its start; not set if `bytes` has the content
  std::string bytes;
  bool is_masked = false;
};

// Paths are relative to the tree's top, and none leads out of it. Entries are directories, regular
// files and symlinks.
class SourceTree {
 public:
  using Entry = image::StackEntry;

  SourceTree() = default;
  SourceTree(const SourceTree&) = delete;
  SourceTree& operator=(const SourceTree&) = delete;
  virtual ~SourceTree() = default;

  // Follows symlinks as if the tree's top were the root.
  [[nodiscard]] virtual std::optional<Entry> find(const std::string& path) const = 0;
  // Sorted by name.
  [[nodiscard]] virtual std::vector<Entry> list(const Entry& directory) const = 0;
  [[nodiscard]] virtual image::Attributes attributes(const Entry& entry) const = 0;
  [[nodiscard]] virtual std::string link_target(const Entry& link) const = 0;
  // Returns nullopt for a file that is withheld. Several threads may call this at once.
  [[nodiscard]] virtual std::optional<FileContent> read(const Entry& file) const = 0;
  // Changes whenever the entry's content or attributes may have, and is found without reading it.
  [[nodiscard]] virtual std::string version(const Entry& entry) const = 0;
  // Whether any later change to the entries that have been listed will change their versions.
  [[nodiscard]] virtual bool has_reliable_versions() const { return true; }
  // An error's text for a path that `find` or `read` does not give.
  [[nodiscard]] virtual std::string explain_absence(const std::string& path) const = 0;
};

class StageTree : public SourceTree {
 public:
  StageTree(std::string name, std::vector<image::Layer> layers)
      : name_(std::move(name)), stack_(std::move(layers)) {}

  [[nodiscard]] std::optional<Entry> find(const std::string& path) const override;
  [[nodiscard]] std::vector<Entry> list(const Entry& directory) const override;
  [[nodiscard]] image::Attributes attributes(const Entry& entry) const override;
  [[nodiscard]] std::string link_target(const Entry& link) const override;
  [[nodiscard]] std::optional<FileContent> read(const Entry& file) const override;
  [[nodiscard]] std::string version(const Entry& entry) const override;
  [[nodiscard]] std::string explain_absence(const std::string& path) const override;

 private:
  std::string name_;
  image::Stack stack_;
};

// A tree that is one regular file, such as a here-document or a download. Every path leads to it.
class SingleFile : public SourceTree {
 public:
  // `make` is called when the file is first needed. An empty `version` is computed from the
  // content.
  SingleFile(mode_t mode, std::string version, std::function<Fd()> make)
      : mode_(mode), version_(std::move(version)), make_(std::move(make)) {}

  [[nodiscard]] std::optional<Entry> find(const std::string& path) const override;
  [[nodiscard]] std::vector<Entry> list(const Entry& directory) const override;
  [[nodiscard]] image::Attributes attributes(const Entry& entry) const override;
  [[nodiscard]] std::string link_target(const Entry& link) const override;
  [[nodiscard]] std::optional<FileContent> read(const Entry& file) const override;
  [[nodiscard]] std::string version(const Entry& entry) const override;
  [[nodiscard]] std::string explain_absence(const std::string& path) const override;

 private:
  [[nodiscard]] Fd open() const;

  mode_t mode_;
  mutable std::string version_;
  std::function<Fd()> make_;
  mutable Fd file_;
};

}  // namespace cordon::ops
