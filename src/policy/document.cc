#include "policy/document.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "policy/plain_text.h"
#include "policy/toml.h"
#include "policy/variables.h"

// NOLINTBEGIN(misc-no-recursion): both parsers bound the depth
namespace cordon::policy {
namespace {

// nlohmann's parser takes trailing commas only from version 3.12 on.
std::string without_comments_and_trailing_commas(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    size_t size = 1;
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const std::string_view end = rest[1] == '/' ? "\n" : "*/";
      at += std::min(rest.find(end, 2), rest.size()) + end.size();
      continue;
    }
    if (rest[0] == '"') {
      while (size < rest.size() && rest[size] != '"') size += rest[size] == '\\' ? 2 : 1;
      ++size;
    } else if (rest[0] == '}' || rest[0] == ']') {
      const size_t last = plain.find_last_not_of(" \t\r\n");
      if (last != std::string::npos && plain[last] == ',') plain.erase(last);
    }
    plain += rest.substr(0, size);
    at += size;
  }
  return plain;
}

// Dates have no counterpart, and become null.
Json json_of(const toml::node& node) {
  if (const toml::table* table = node.as_table()) {
    Json::Object members;
    for (const auto& [key, value] : *table) members.emplace_back(key.str(), json_of(value));
    return members;
  }
  if (const toml::array* array = node.as_array()) {
    Json::List items;
    for (const toml::node& item : *array) items.push_back(json_of(item));
    return items;
  }
  if (node.is_string()) return node.as_string()->get();
  if (node.is_boolean()) return node.as_boolean()->get();
  if (node.is_integer()) return node.as_integer()->get();
  if (node.is_floating_point() && std::isfinite(node.as_floating_point()->get()))
    return node.as_floating_point()->get();
  return {};
}

// Json::dump would write a letter beyond U+FFFF as a surrogate pair, which TOML forbids.
std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += byte < ' ' || byte == 0x7f ? fmt::format("\\u{:04X}", byte)
                                         : std::string(1, static_cast<char>(byte));
  }
  return quoted + '"';
}

std::string toml_key(const std::string& key) {
  const auto is_bare = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' || byte == '-';
  };
  return !key.empty() && std::ranges::all_of(key, is_bare) ? key : toml_string(key);
}

std::string toml_value(const Json& value) {
  if (value.is<std::string>()) return toml_string(value.string());
  std::vector<std::string> parts;
  if (value.is<Json::List>()) {
    for (const Json& item : value.items()) {
      if (!item.is_null()) parts.push_back(toml_value(item));
    }
    return fmt::format("[{}]", join_strings(parts, ", "));
  }
  if (!value.is<Json::Object>()) return value.dump();
  for (const auto& [key, member] : value.members()) {
    if (!member.is_null())
      parts.push_back(fmt::format("{} = {}", toml_key(key), toml_value(member)));
  }
  return fmt::format("{{{}}}", join_strings(parts, ", "));
}

void write_toml_table(const Json& table, const std::string& prefix, std::string& text) {
  for (const auto& [key, value] : table.members()) {
    if (!value.is<Json::Object>() && !value.is_null())
      text += fmt::format("{} = {}\n", toml_key(key), toml_value(value));
  }
  for (const auto& [key, value] : table.members()) {
    if (!value.is<Json::Object>()) continue;
    const std::string name = prefix + toml_key(key);
    text += fmt::format("\n[{}]\n", name);
    write_toml_table(value, name + ".", text);
  }
}

// Null if `value` has nothing there.
Json select_levels(const Json& value, std::span<const std::string_view> levels) {
  if (levels.empty()) return value;
  Json selected;
  if (!value.is<Json::Object>()) return selected;
  for (const auto& [key, member] : value.members()) {
    if (key != levels[0] && levels[0] != "*") continue;
    if (Json inner = select_levels(member, levels.subspan(1)); !inner.is_null())
      selected.set(key, std::move(inner));
  }
  return selected;
}

std::optional<Json> parse_env_document(std::string_view text) {
  try {
    Json document = Json::Object();
    for (const Variable& each : parse_variable_file(text, "")) document.set(each.name, each.value);
    return document;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<DocumentSyntax> syntax_of_document(std::string_view path) {
  if (path.ends_with(".json") || path.ends_with(".jsonc")) return DocumentSyntax::json;
  if (path.ends_with(".env")) return DocumentSyntax::env;
  if (path.ends_with(".toml")) return DocumentSyntax::toml;
  if (path.ends_with(".yml") || path.ends_with(".yaml")) return DocumentSyntax::yaml;
  return std::nullopt;
}

std::optional<Json> parse_document(DocumentSyntax syntax, std::string_view text) {
  text = without_byte_order_mark(text);
  if (syntax == DocumentSyntax::env) return parse_env_document(text);
  if (syntax == DocumentSyntax::toml) {
    try {
      return json_of(toml::parse(text));
    } catch (const toml::parse_error&) {
      return std::nullopt;
    }
  }
  Json document = Json::parse_or_null(text);
  if (document.is_null())
    document = Json::parse_or_null(without_comments_and_trailing_commas(text));
  return document.is<Json::Object>() ? std::optional(std::move(document)) : std::nullopt;
}

std::string format_document(DocumentSyntax syntax, const Json& document) {
  std::string text;
  if (syntax == DocumentSyntax::toml) {
    write_toml_table(document, "", text);
  } else if (syntax == DocumentSyntax::env) {
    for (const auto& [name, value] : document.members())
      text += fmt::format("{}={}\n", name, value.dump());
  } else {
    text = document.is_null() ? "{}\n" : document.dump(2) + "\n";
  }
  return text;
}

Json select_keys(const Json& document, const std::vector<std::string>& keys,
                 std::string_view workspace) {
  if (keys.empty()) return document;
  Json selected = Json::Object();
  for (const std::string& key : keys) {
    std::vector<std::string_view> levels = split(key, '.');
    std::ranges::replace(levels, std::string_view("$WORKSPACE"), workspace);
    if (!levels.empty()) apply_changes({}, select_levels(document, levels), selected);
  }
  return selected;
}

void apply_changes(const Json& before, const Json& after, Json& target) {
  const auto members_of = [](const Json& value) {
    return value.is<Json::Object>() ? value.members() : Json::Object();
  };
  Json::Object result = members_of(target);
  const auto change = [&](const std::string& key) {
    const Json& old = before[key];
    const Json& value = after[key];
    auto place = std::ranges::find(result, key, &Json::Object::value_type::first);
    if (place == result.end()) place = result.emplace(place, key, Json());
    if (value.is<Json::Object>() || (value.is_null() && old.is<Json::Object>())) {
      apply_changes(old, value, place->second);
      if (value.is_null() && place->second.is_blank()) result.erase(place);
    } else if (value.is_null()) {
      result.erase(place);
    } else {
      place->second = value;
    }
  };
  for (const auto& [key, value] : members_of(before)) {
    if (after.find(key) == nullptr) change(key);
  }
  for (const auto& [key, value] : members_of(after)) {
    if (before.find(key) == nullptr || before[key] != value) change(key);
  }
  target = std::move(result);
}

}  // namespace cordon::policy
// NOLINTEND(misc-no-recursion)
