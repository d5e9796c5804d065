#include "policy/agent.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/variables.h"

namespace cordon::policy {

std::string parse_home_path(std::string_view text) {
  if (!text.starts_with("~/") || text.size() == 2 || normalize(text.substr(1)) != text.substr(1))
    fail("'{}' is not a plain path in the home, such as ~/.agent/skills", text);
  return std::string(text.substr(2));
}

HomeFile parse_home_file(std::string_view text) {
  const size_t colon = text.find(':');
  HomeFile file{parse_home_path(text.substr(0, colon))};
  if (colon == std::string_view::npos) return file;
  for (const std::string_view key : split(text.substr(colon + 1), ','))
    file.keys.emplace_back(trim(key));
  if (file.keys.empty() || !syntax_of_document(file.path))
    fail("write keys as ~/PATH:KEY,KEY, for a JSON, TOML, YAML or env file");
  return file;
}

HomeFile parse_settings_file(std::string_view text) {
  HomeFile file = parse_home_file(text);
  if (!syntax_of_document(file.path))
    fail("'{}' does not end in .json, .jsonc, .toml, .yml, .yaml or .env", file.path);
  return file;
}

Relocation parse_relocation(std::string_view text) {
  const size_t equals = text.find("=$");
  const std::string_view source = equals == std::string_view::npos ? "" : text.substr(equals + 2);
  const std::string_view variable = source.substr(0, source.find('/'));
  if (!is_variable_name(variable)) fail("write it as '~/PATH=$VAR' or '~/PATH=$VAR/PATH'");
  return {parse_home_path(text.substr(0, equals)), std::string(variable),
          std::string(source.substr(variable.size()))};
}

}  // namespace cordon::policy
