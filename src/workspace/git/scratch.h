// Runs the user's git in a throwaway repository that Cordon has made, confined by Landlock and
// seccomp. Git gets copies of a workload's objects, indexes and tables there, and never its
// settings or hooks. It can write nothing else, and reads only itself and the host's objects.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "sys/subprocess.h"
#include "workspace/change.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

// Git is missing or too old, or has refused its input.
class GitFailure : public Error {
 public:
  using Error::Error;
};

struct GitPlace {
  std::string state_path;  // the state directory, which gets the scratch repositories
  std::string workspace;   // no program beneath it is taken for git
};

struct GitFormat {
  size_t hash_bytes = kSha1Bytes;
  bool is_reftable = false;
};
// From the config of the repository at `common_directory` in `host`.
GitFormat git_format_of(TreeReader& host, const std::string& common_directory);

class ScratchRepository {
 public:
  explicit ScratchRepository(const GitPlace& place, GitFormat format = {});
  ScratchRepository(const ScratchRepository&) = delete;
  ScratchRepository& operator=(const ScratchRepository&) = delete;
  ~ScratchRepository();

  // Lets git read the objects of one of the host's repositories, by its absolute path.
  void borrow(const std::string& common_directory);
  // Copies the new objects of the repository at `common_directory` that are among `changes`.
  void add_objects(std::span<const Change> changes, TreeReader& staged,
                   const std::string& common_directory);
  // Paths are relative to the git directory, whose "work" is the work tree.
  void put(const std::string& path, std::string_view content) const;
  void copy(TreeReader& from, const std::string& source, const std::string& path) const;
  [[nodiscard]] std::string read(const std::string& path) const;
  [[nodiscard]] FdRef directory() const { return directory_; }
  // Makes `git add` and the like run the user's git-lfs, if there is one.
  void enable_lfs();

  struct Result {
    int status = 0;
    std::string output;
    std::string errors;
  };
  [[nodiscard]] Result attempt(const Argv& arguments, std::string_view input = {}) const;
  // Returns the output. Throws GitFailure unless git succeeds.
  std::string run(const Argv& arguments,  // NOLINT(modernize-use-nodiscard): many print nothing
                  std::string_view input = {}) const;
  // As `run`, for an output of one line, which is returned without its newline.
  [[nodiscard]] std::string ask(const Argv& arguments, std::string_view input = {}) const;

  // An object that is missing gives nullopt.
  [[nodiscard]] std::vector<std::optional<std::string>> read_objects(
      std::span<const std::string> ids) const;
  // Returns the commit's id.
  [[nodiscard]] std::string write_commit(std::string_view body) const;
  // Adds a change, with its content, for each of `ids` and each LFS object that has been made here.
  void add_new_objects(const std::set<std::string>& ids, TreeReader& host,
                       const std::string& common_directory, std::vector<Change>& changes) const;

 private:
  void confine() const;

  GitFormat format_;
  std::string search_path_;
  std::string git_;
  std::string path_;
  Fd directory_;  // locked while it is in use
  std::vector<std::string> readable_;
};

}  // namespace cordon::workspace
