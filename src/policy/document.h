// Other programs' settings files, as Json values: reading, writing, selecting and merging.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace cordon::policy {

enum class DocumentSyntax { json, toml, yaml, env };
// By the file's extension.
std::optional<DocumentSyntax> syntax_of_document(std::string_view path);

// Returns an object, or nullopt if `text` is not one. JSON may have comments and trailing commas.
// YAML is read only in the form in which `format_document` writes it, which is JSON.
std::optional<Json> parse_document(DocumentSyntax syntax, std::string_view text);
std::string format_document(DocumentSyntax syntax, const Json& document);

// The values at `keys`, in their places. In a key, dots separate the levels, * stands for any one,
// and $WORKSPACE for `workspace`. Without keys, the whole document.
Json select_keys(const Json& document, const std::vector<std::string>& keys,
                 std::string_view workspace);

// Makes the same changes in `target` that lead from `before` to `after`, and keeps its other
// values. A null in `after` removes its key.
void apply_changes(const Json& before, const Json& after, Json& target);

}  // namespace cordon::policy
