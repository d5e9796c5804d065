// The syntaxes of other tools' settings, read into JSON values and written from them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace cordon::plan {

// One object of strings. A key in a [section] becomes "section.key", and indented lines continue a
// value. `separators` are the characters that may end a key.
Json parse_ini(std::string_view text, std::string_view separators);

// These three name `source` in their errors, and quote nothing of the text, which may hold tokens.
Json parse_toml(std::string_view text, const std::string& source);
// Runs cordon-yaml. Every scalar is a string.
Json parse_yaml(const std::string& text, const std::string& source);
// Returns the root element. An element is its text, or an object with a list of the children of
// each name. Attributes are dropped.
Json parse_xml(std::string text, const std::string& source);

// Leaves out nulls and empty tables.
std::string format_toml(const Json& table);
std::string format_xml(std::string_view name, const Json& element);

// The value if it is a string, and otherwise "". A list stands for its first item.
std::string text_of(const Json& value);
// These are empty for a value of another type. `items_of` takes a single value as a list of one.
const Json::Object& members_of(const Json& value);
Json::List items_of(const Json& value);

std::string encode_base64(std::string_view bytes);
// Stops at the first character that is not of the alphabet.
std::string decode_base64(std::string_view text);

}  // namespace cordon::plan
