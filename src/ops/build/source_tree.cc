#include "ops/build/source_tree.h"

#include <unistd.h>

#include "base/codec.h"
#include "base/wall_clock.h"
#include "workspace/tree_reader.h"

namespace cordon::ops {

std::optional<SourceTree::Entry> StageTree::find(const std::string& path) const {
  return stack_.find(path);
}

std::vector<SourceTree::Entry> StageTree::list(const Entry& directory) const {
  return stack_.directory(directory.path).list();
}

image::Attributes StageTree::attributes(const Entry& entry) const {
  return stack_.attributes(entry);
}

std::string StageTree::link_target(const Entry& link) const { return stack_.link_target(link); }

std::optional<FileContent> StageTree::read(const Entry& file) const {
  return FileContent{stack_.open(file)};
}

// A stored layer never changes.
std::string StageTree::version(const Entry& entry) const {
  return stack_.layers().at(entry.layer).id + entry.path;
}

std::string StageTree::explain_absence(const std::string& path) const {
  return fmt::format("there is no /{} in {}", path, name_);
}

std::optional<SourceTree::Entry> SingleFile::find(const std::string& path) const {
  Entry entry{path};
  entry.status.st_mode = S_IFREG | mode_;
  entry.status.st_mtim = timespec_of(wall_clock_now());
  return entry;
}

std::vector<SourceTree::Entry> SingleFile::list(const Entry& /*directory*/) const { return {}; }

image::Attributes SingleFile::attributes(const Entry& /*entry*/) const { return {{}, mode_}; }

std::string SingleFile::link_target(const Entry& link) const {
  fail("{} is no symlink", link.path);
}

Fd SingleFile::open() const {
  if (!file_) file_ = make_();
  check(lseek(file_.get(), 0, SEEK_SET), "rewind a file");
  return duplicate(file_);
}

std::optional<FileContent> SingleFile::read(const Entry& /*file*/) const {
  return FileContent{open()};
}

std::string SingleFile::version(const Entry& /*entry*/) const {
  if (version_.empty()) version_ = workspace::fingerprint(open());
  return encoded(mode_) + version_;
}

std::string SingleFile::explain_absence(const std::string& path) const {
  return "there is no " + path;
}

}  // namespace cordon::ops
