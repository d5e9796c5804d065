// Finds credentials in a project's files, and swaps them for placeholders. Nothing here touches a
// file system. A `path` is relative to the workspace, and git's files have a ".git" component.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::masking {

// What a file's path says about the credentials in it.
enum class SecretFile {
  none,
  variables,  // an env file; masked unless git tracks it
  settings,   // .npmrc and the like, and git's settings; always masked
  key,        // a key store, or a credential file of no known syntax; hidden unless git tracks it
};
SecretFile classify_secret_file(std::string_view path);

// For an editor's swap, backup or temporary file, the name of the file that it is a copy of.
std::optional<std::string> original_of_editor_copy(std::string_view name);

// No private key file is larger than this.
inline constexpr size_t kMaxKeyBytes = 64 << 10;
// Whether `content` is a private key file, as opposed to source code that mentions one.
bool is_private_key(std::string_view content);
// Whether a file's name is usual for a private key, for places where not every file is read.
bool is_named_like_a_key(std::string_view name);

// Returns `text` with each possible credential replaced by a placeholder, which tells nothing about
// the value. Returns nullopt if the file cannot be masked safely, and must be hidden instead.
std::optional<std::string> mask_secrets(std::string_view path, std::string_view text);

// The values that `mask_secrets` replaces.
std::vector<std::string> secret_values(std::string_view path, std::string_view text);

bool has_placeholder(std::string_view text);

// `edited` is a sandbox's version of the file whose real content is `real`. Returns it with the
// real values back in each entry that is otherwise unchanged. Returns nullopt if a placeholder
// would remain, as when its entry was edited or came from another file.
std::optional<std::string> unmask_secrets(std::string_view path, std::string_view real,
                                          std::string_view edited);

// Whether `edited` lacks the placeholder of one of the secrets in `real`.
bool drops_a_secret(std::string_view path, std::string_view real, std::string_view edited);

// The reverse of `unmask_secrets`: masks those entries of `edited` that `real` has too, and leaves
// the others.
std::string mask_known_secrets(std::string_view path, std::string_view real,
                               std::string_view edited);

}  // namespace cordon::masking
