// A sandbox's name, which is also safe as a file name and as a word in a shell.
#pragma once

#include <string>
#include <string_view>

namespace cordon::policy {

class SandboxName {
 public:
  // Throws unless `text` is 1 to 64 letters, digits, '.', '_' and '-', led by a letter or digit.
  explicit SandboxName(std::string_view text);

  // The name of a workspace's default sandbox: its directory's name and a hash of its path.
  static SandboxName default_for(std::string_view workspace);
  // A name made of the workspace directory's name and `suffix`.
  static SandboxName after(std::string_view workspace, std::string_view suffix);

  [[nodiscard]] const std::string& text() const { return text_; }
  bool operator==(const SandboxName&) const = default;

 private:
  std::string text_;
};

}  // namespace cordon::policy
