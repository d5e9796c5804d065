// NuGet's and Maven's settings.
#include <vector>

#include "base/text.h"
#include "masking/syntax.h"

namespace cordon::masking {
namespace {

struct XmlElement {
  Scope scope;
  std::string_view name;
};

bool is_secret_element(std::string_view name) {
  return name.size() <= 32 && is_any(lower_case(name), {"password", "passphrase", "value"});
}

// Takes the attributes of a tag, and returns them in a form that ignores blanks and quoting.
std::string scan_xml_attributes(Finder& finder, std::string_view& text, bool are_api_keys) {
  std::vector<std::pair<std::string_view, Value>> attributes;
  bool is_secret = are_api_keys;
  while (true) {
    const std::string_view name = strip(take_until(text, "\"'>"), "= \t\r\n");
    if (text.empty() || text[0] == '>') break;
    const std::string_view quote = take(text, 1);
    const Value value{take_until(text, quote), quote[0]};
    take(text, 1);
    is_secret |= name == "key" && is_secret_name(value.text);
    attributes.emplace_back(name, value);
  }
  std::string normal;
  for (const auto& [name, value] : attributes) {
    if (name == "value" ? is_secret : name == "password") {
      // NuGet's references to the environment look like %NAME%.
      const bool is_variable = value.text.starts_with('%') && value.text.ends_with('%') &&
                               is_harmless_value(strip(value.text, "%"));
      if (!is_variable) finder.mark_value(value);
    } else if (name == "value" || has(value.text, "://")) {
      finder.mark_in_value(value);
    }
    normal.append(name).append(1, '\0').append(value.text).append(1, '\0');
  }
  return normal;
}

void scan_xml_text(Finder& finder, std::string_view& text, const XmlElement& parent) {
  constexpr std::string_view kDataStart = "<![CDATA[";
  const bool is_data = text.starts_with(kDataStart);
  if (is_data) take(text, kDataStart.size());
  const std::string_view content = strip(take(text, text.find(is_data ? "]]>" : "<")));
  if (is_data) take(text, 3);
  if (!is_secret_element(parent.name)) {
    finder.mark_in_text(content);
  } else if (!content.starts_with("${env.")) {
    finder.mark_value({content});
  }
  finder.end_text(parent.scope, content);
}

// A comment often holds disabled settings, so it is scanned as a document of its own.
void scan_xml_part(Finder& finder, std::string_view text, const Scope& root, bool is_comment) {
  std::vector<XmlElement> open{{root}};
  while (!text.empty()) {
    if (text.starts_with("<!--") && !is_comment) {
      const Scope scope = finder.nest({}, take(text, 4));
      scan_xml_part(finder, take(text, text.find("-->")), scope, true);
      take(text, 3);
    } else if (!text.starts_with('<') || text.starts_with("<![CDATA[")) {
      scan_xml_text(finder, text, open.back());
    } else if (text.starts_with("</")) {
      take_until(text, ">");
      take(text, 1);
      if (open.size() > 1) open.pop_back();
    } else {
      take(text, 1);
      const std::string_view name = take_until(text, " \t\r\n/>");
      const bool are_api_keys = is_any(open.back().name, {"apikeys", "apiKeys"});
      const std::string attributes = scan_xml_attributes(finder, text, are_api_keys);
      finder.end_entry(open.back().scope, name, {}, attributes);
      const bool is_empty = is_in(*(text.data() - 1), "/?");
      take(text, 1);
      if (!is_empty) open.push_back({finder.nest(open.back().scope, name), name});
    }
  }
}

}  // namespace

void scan_xml(Finder& finder, std::string_view text) { scan_xml_part(finder, text, {}, false); }

}  // namespace cordon::masking
