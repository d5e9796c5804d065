#include "plan/host/settings_syntax.h"

#include <boost/beast/core/detail/base64.hpp>
#include <boost/property_tree/detail/rapidxml.hpp>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "policy/document.h"
#include "sys/subprocess.h"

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

// Null if no value is left.
Json without_empty_tables(const Json& value) {
  if (!value.is<Json::Object>()) return value;
  Json table;
  for (const auto& [key, member] : value.members()) {
    if (Json kept = without_empty_tables(member); !kept.is_null()) table.set(key, std::move(kept));
  }
  return table;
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
  std::optional<Json> table = policy::parse_document(policy::DocumentSyntax::toml, text);
  if (!table) fail("{} is not valid TOML", source);
  return std::move(*table);
}

Json parse_yaml(const std::string& text, const std::string& source) {
  if (trim(text).empty()) return {};
  const Fd input = make_memory_file(text);
  const ProgramResult result = run_program({.argv = {find_helper("cordon-yaml")},
                                            .input = input,
                                            .output = kCaptured,
                                            .errors = kCaptured});
  if (result.status != 0) fail("{} is not valid YAML: {}", source, error_line(result.output));
  return Json::parse_or_null(result.output);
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

std::string format_toml(const Json& table) {
  return policy::format_document(policy::DocumentSyntax::toml, without_empty_tables(table));
}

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
