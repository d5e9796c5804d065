// What the instructions of one stage share while they are interpreted. Internal to dockerfile/.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "dockerfile/expansion.h"
#include "dockerfile/recipe.h"

namespace cordon::dockerfile {

// An instruction's options. Each is taken once, and `finish` refuses the rest by name.
class Options {
 public:
  Options(std::vector<Option> options, std::string prefix)
      : left_(std::move(options)), prefix_(std::move(prefix)) {}
  explicit Options(const Instruction& instruction)
      : Options(instruction.options, instruction.keyword + " --") {}

  Strings take_all(std::string_view name);
  std::optional<std::string> take(std::string_view name);
  std::optional<bool> take_switch(std::string_view name);
  void finish() const;

 private:
  std::vector<Option> left_;
  std::string prefix_;  // comes before an option's name in a message
};

// Counts the text that a recipe holds, and throws once there is too much.
void spend_from(size_t& bytes_left, size_t bytes);

struct Scope {
  const RecipeOptions& options;
  char escape;
  size_t& bytes_left;  // of the whole recipe
  Strings& notices;
  // Gives the recipe's index of the stage or image that --from names.
  std::function<size_t(const std::string& name)> stage_of;

  Json settings;        // the member "config" of the OCI document
  Variables variables;  // of both ENV and ARG
  bool has_own_command = false;

  void spend(size_t bytes) const { spend_from(bytes_left, bytes); }
  [[nodiscard]] std::string expand(std::string_view word) const;
  // `path` may be relative to the working directory.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  [[nodiscard]] Strings with_shell(std::string_view script) const;
};

// Applies an instruction that only changes the settings, such as ENV or CMD.
void apply_setting(const Instruction& instruction, Scope& scope);
void set_variable(Scope& scope, const std::string& name, const std::string& value);

Copy interpret_copy(const Instruction& instruction, const Scope& scope);
Run interpret_run(const Instruction& instruction, const Scope& scope);

// The stages and images that an instruction reads.
Strings origins_of(const Instruction& instruction);

// Whether `name` is one of the build arguments, such as HTTP_PROXY, that need no ARG.
bool is_proxy_argument(std::string_view name);

}  // namespace cordon::dockerfile
