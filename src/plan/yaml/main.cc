// cordon-yaml: reads a YAML document on standard input, and prints it as JSON with every scalar as
// a string. It is a program of its own so that `cordon` needs no YAML library.
#include <unistd.h>
#include <yaml.h>

#include <span>

#include "base/error.h"
#include "base/json.h"
#include "sys/fd.h"
#include "sys/helper.h"

namespace cordon::plan {
namespace {

constexpr size_t kMaxInputBytes = 1 << 20;
// Aliases can make a short document endless, or exponentially large.
constexpr int kMaxDepth = 32;
constexpr int kMaxValues = 50'000;

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access, misc-no-recursion)
class Document {
 public:
  explicit Document(std::string_view text) {
    yaml_parser_t parser;
    if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
    const bool is_loaded = yaml_parser_load(&parser, &document_) != 0;
    const size_t line = parser.problem_mark.line + 1;
    const char* problem = parser.problem;
    yaml_parser_delete(&parser);
    if (!is_loaded) fail("line {}: {}", line, problem != nullptr ? problem : "out of memory");
  }
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document() { yaml_document_delete(&document_); }

  // libyaml numbers the nodes from 1, which is the root.
  Json to_json(int index = 1, int depth = 0) {
    const yaml_node_t* node = yaml_document_get_node(&document_, index);
    if (node == nullptr) return {};
    if (depth > kMaxDepth || ++values_ > kMaxValues) fail("it is nested too deeply, or too large");
    if (node->type == YAML_SCALAR_NODE) return scalar(*node);
    if (node->type == YAML_MAPPING_NODE) return mapping(*node, depth);
    Json list = Json::array();
    const auto& items = node->data.sequence.items;
    for (const int item : std::span(items.start, items.top))
      list.push_back(to_json(item, depth + 1));
    return list;
  }

 private:
  static Json scalar(const yaml_node_t& node) {
    const auto& [bytes, length, style] = node.data.scalar;
    const std::string_view text(reinterpret_cast<const char*>(bytes), length);
    const bool is_null =
        style == YAML_PLAIN_SCALAR_STYLE && (text.empty() || text == "~" || text == "null");
    return is_null ? Json() : Json(text);
  }

  Json mapping(const yaml_node_t& node, int depth) {
    Json inherited = Json::Object();
    Json own = Json::Object();
    const auto& pairs = node.data.mapping.pairs;
    for (const yaml_node_pair_t& pair : std::span(pairs.start, pairs.top)) {
      const Json key = to_json(pair.key, depth + 1);
      Json value = to_json(pair.value, depth + 1);
      if (key == Json("<<")) {
        // A merge key names one mapping or several, of which the first has precedence.
        const Json::List sources = value.is<Json::List>() ? value.items() : Json::List{value};
        for (size_t left = sources.size(); left > 0; --left) inherited.update(sources[left - 1]);
      } else if (key.is<std::string>()) {
        own.set(key.string(), std::move(value));
      }
    }
    return inherited.update(own);
  }

  yaml_document_t document_{};
  int values_ = 0;
};
// NOLINTEND(cppcoreguidelines-pro-type-union-access, misc-no-recursion)

int convert() {
  write_all(STDOUT_FILENO, Document(read_all(STDIN_FILENO, kMaxInputBytes)).to_json().dump(),
            "standard output");
  return 0;
}

}  // namespace
}  // namespace cordon::plan

int main() { return cordon::helper_main("cordon-yaml", cordon::plan::convert); }
