// Runs the user's own programs on the host, out of every project's reach.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/git_proxy.h"
#include "sys/resolve.h"
#include "sys/subprocess.h"

namespace cordon::gitproxy {

using Settings = std::vector<protocol::GitSetting>;

// Whether `path`, or a symlink on the way to it, lies in one of the scope's untrusted directories.
bool is_untrusted(const ResolvedPath& path, const protocol::GitScope& scope);

// A new private directory in `parent`, which is removed again.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const std::string& parent);
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Makes an empty bare repository.
void make_empty_repository(const std::string& path, std::string_view branch);

// A program that has been started with pipes. It is killed when this is destroyed.
struct Child {
  Process process;
  Fd input;
  Fd output;
  Fd errors;

  // Closes the pipes, waits, and throws with the program's last words unless it has succeeded.
  void finish(std::string_view name);
};

class HostTools {
 public:
  // Git gets no repository and no settings until `use` is called.
  explicit HostTools(const protocol::GitScope& scope);

  // From now on, git has exactly these settings, and `repository` as its directory.
  void use(const Settings& settings, const std::string& repository);

  [[nodiscard]] std::optional<std::string> find(const std::string& program) const;
  [[nodiscard]] const std::string& search_path() const { return search_path_; }
  // The first word is looked up. `variables` are as for `with_changes`.
  [[nodiscard]] Child start(Argv argv, const Argv& variables = {}) const;
  // Returns the output. Throws if the program fails.
  std::string run(Argv argv, std::string_view input = {}, const Argv& variables = {}) const;
  // As `run`, where a failure is an answer.
  [[nodiscard]] ProgramResult attempt(Argv argv, const Argv& variables = {}) const;

 private:
  [[nodiscard]] Program program_for(Argv argv, const Argv& variables) const;

  const protocol::GitScope& scope_;
  std::string search_path_;
  Argv environment_;
  std::string directory_ = "/";
};

// The variables that give git these settings.
Argv variables_for(const Settings& settings);

}  // namespace cordon::gitproxy
