#include "dockerfile/scope.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace cordon::dockerfile {

Strings Options::take_all(std::string_view name) {
  Strings values;
  for (const Option& option : left_) {
    if (option.name != name) continue;
    if (!option.value) fail("{0}{1} needs a value, as in {1}=VALUE", prefix_, name);
    values.push_back(*option.value);
  }
  std::erase_if(left_, [&](const Option& option) { return option.name == name; });
  return values;
}

std::optional<std::string> Options::take(std::string_view name) {
  const Strings values = take_all(name);
  if (values.size() > 1) fail("{}{} is given twice", prefix_, name);
  return values.empty() ? std::nullopt : std::optional(values.front());
}

std::optional<bool> Options::take_switch(std::string_view name) {
  for (Option& option : left_) {
    if (option.name == name) option.value = lower_case(option.value.value_or("true"));
  }
  const std::optional<std::string> value = take(name);
  if (!value) return std::nullopt;
  if (value != "true" && value != "false") fail("{}{} must be true or false", prefix_, name);
  return value == "true";
}

void Options::finish() const {
  if (!left_.empty()) fail("{}{} is not supported", prefix_, left_.front().name);
}

void spend_from(size_t& bytes_left, size_t bytes) {
  if (bytes > bytes_left) fail("the Dockerfile expands to too much text");
  bytes_left -= bytes;
}

std::string Scope::expand(std::string_view word) const {
  std::string text = expand_word(word, variables, escape);
  spend(text.size());
  return text;
}

std::string Scope::absolute(std::string_view path) const {
  if (path.starts_with('/')) return normalize(path);
  std::string full = normalize(join("/" + settings.text("WorkingDir", ""), path));
  spend(full.size());
  return full;
}

Strings Scope::with_shell(std::string_view script) const {
  Strings command = settings.texts("Shell");
  if (command.empty()) command = {"/bin/sh", "-c"};
  command.emplace_back(script);
  return command;
}

bool is_proxy_argument(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower == "http_proxy" || lower == "https_proxy" || lower == "ftp_proxy" ||
         lower == "no_proxy" || lower == "all_proxy";
}

}  // namespace cordon::dockerfile
