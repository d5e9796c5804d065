#include "plan/host/settings_syntax.h"

#include <boost/beast/core/detail/base64.hpp>
#include <boost/property_tree/detail/rapidxml.hpp>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "policy/toml.h"

namespace cordon::plan {
namespace {

namespace rapidxml = boost::property_tree::detail::rapidxml;

std::string_view unquoted(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    return trim(text.substr(0, std::min(text.find(" #"), text.find(" ;"))));
  }
  return text.substr(1, text.find(text.front(), 1) - 1);
}

// NOLINTBEGIN(misc-no-recursion): as deep as the user's own file
Json from_toml(const toml::node& node) {
  if (const toml::table* table = node.as_table()) {
    Json object = Json::Object();
    for (const auto& [key, value] : *table) object.set(key.str(), from_toml(value));
    return object;
  }
  if (const toml::array* array = node.as_array()) {
    Json list = Json::array();
    for (const toml::node& item : *array) list.push_back(from_toml(item));
    return list;
  }
  if (node.is_string()) return node.value<std::string>();
  if (node.is_boolean()) return node.value<bool>();
  if (node.is_integer()) return node.value<int64_t>();
  return node.value<double>();
}

Json from_xml(const rapidxml::xml_node<>& element) {
  Json children;
  std::string text;
  for (const auto* node = element.first_node(); node != nullptr; node = node->next_sibling()) {
    if (node->type() == rapidxml::node_element) {
      children.member({node->name(), node->name_size()}).push_back(from_xml(*node));
    } else {
      text.append(node->value(), node->value_size());
    }
  }
  return children.is_null() ? Json(trim(text)) : children;
}

// JSON's scalars are valid TOML.
std::string inline_toml(const Json& value) {
  std::vector<std::string> parts;
  if (value.is<Json::List>()) {
    for (const Json& item : value.items()) {
      if (!item.is_null()) parts.push_back(inline_toml(item));
    }
    return "[" + join_strings(parts, ", ") + "]";
  }
  if (!value.is<Json::Object>()) return value.dump();
  for (const auto& [key, member] : value.members()) {
    if (!member.is_null()) parts.push_back(Json(key).dump() + " = " + inline_toml(member));
  }
  return "{" + join_strings(parts, ", ") + "}";
}

std::string toml_section(const std::string& name, const Json& table) {
  std::string values;
  std::string sections;
  for (const auto& [key, member] : members_of(table)) {
    const bool is_bare =
        !key.empty() && key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-") == std::string::npos;
    const std::string written = is_bare ? key : Json(key).dump();
    if (member.is<Json::Object>()) {
      sections +=
          toml_section(name.empty() ? written : fmt::format("{}.{}", name, written), member);
    } else if (!member.is_null()) {
      values += fmt::format("{} = {}\n", written, inline_toml(member));
    }
  }
  return (name.empty() || values.empty() ? "" : "[" + name + "]\n") + values + sections;
}

}  // namespace

std::string format_xml(std::string_view name, const Json& element) {
  std::string content;
  for (const auto& [child, all] : members_of(element)) {
    for (const Json& each : items_of(all)) content += format_xml(child, each);
  }
  if (!content.empty()) return fmt::format("<{0}>\n{1}</{0}>\n", name, content);
  for (const char letter : text_of(element))
    content += letter == '&' ? "&amp;" : (letter == '<' ? "&lt;" : std::string(1, letter));
  return fmt::format("<{0}>{1}</{0}>\n", name, content);
}
// NOLINTEND(misc-no-recursion)

Json parse_ini(std::string_view text, std::string_view separators) {
  Json values = Json::Object();
  std::string section;
  std::string last;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const size_t end = line.find_first_of(separators);
    if (line.starts_with('[')) {
      section = fmt::format("{}.", line.substr(1, line.find(']') - 1));
      last.clear();
    } else if (!section.empty() && !last.empty() && (whole[0] == ' ' || whole[0] == '\t')) {
      values.set(last, fmt::format("{} {}", values.text(last), line));
    } else if (end != std::string_view::npos) {
      last = section + std::string(unquoted(line.substr(0, end)));
      values.set(last, unquoted(line.substr(end + 1)));
    }
  }
  return values;
}

Json parse_toml(std::string_view text, const std::string& source) {
  try {
    return from_toml(toml::parse(text));
  } catch (const toml::parse_error& error) {
    fail("{} is not valid TOML, at line {}", source, error.source().begin.line);
  }
}

Json parse_xml(std::string text, const std::string& source) {
  const auto document = std::make_unique<rapidxml::xml_document<>>();
  try {
    document->parse<rapidxml::parse_validate_closing_tags>(text.data());
  } catch (const rapidxml::parse_error& error) {
    fail("{} is not valid XML: {}", source, error.what());
  }
  return document->first_node() != nullptr ? from_xml(*document->first_node()) : Json();
}

std::string format_toml(const Json& table) { return toml_section("", table); }

std::string text_of(const Json& value) {
  const Json& first = value.is<Json::List>() && !value.is_blank() ? value.items().front() : value;
  return first.is<std::string>() ? first.string() : "";
}

const Json::Object& members_of(const Json& value) {
  static const Json::Object none;
  return value.is<Json::Object>() ? value.members() : none;
}

Json::List items_of(const Json& value) {
  return value.is<Json::List>() || value.is_null() ? value.items() : Json::List(1, value);
}

std::string encode_base64(std::string_view bytes) {
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(bytes.size()), '\0');
  text.resize(base64::encode(text.data(), bytes.data(), bytes.size()));
  return text;
}

std::string decode_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  bytes.resize(boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

}  // namespace cordon::plan
