// Turns a Dockerfile into the steps that build it. All that a Dockerfile means is decided here,
// before any step runs, and nothing here touches a file.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "dockerfile/syntax.h"

namespace cordon::dockerfile {

// In all steps, paths in the image and in a source are absolute and normalised. An owner or user is
// USER[:GROUP], or empty for the default. `from` is the index of an earlier stage in the recipe, or
// empty for the context.

struct MakeDirectory {
  std::string path;
  std::string owner;
};

struct PathSource {
  std::string pattern;
  // With --parents, the directory below which the source's path is kept.
  std::optional<std::string> parents_below;
};
struct UrlSource {
  std::string url;
  std::string name;
  std::string sha256;  // in hex; may be empty
};
struct TextSource {
  std::string name;
  std::string content;
};

struct Copy {
  using Source = std::variant<PathSource, UrlSource, TextSource>;
  std::vector<Source> sources;
  std::optional<size_t> from;
  std::string destination;
  bool is_into_directory = false;  // the destination was written with a last slash
  std::string owner;
  std::string mode;  // for change_mode; may be empty
  Strings excludes;
  bool is_independent = false;  // --link: the copy does not see the files that the image has
  bool unpacks_paths = false;
  bool unpacks_urls = false;
};

struct Mount {
  enum class Kind : uint8_t { bind, cache, tmpfs, text };
  Kind kind = Kind::bind;
  std::string target;
  std::string source;  // a path in `from`, a cache's id, or the text
  std::optional<size_t> from;
  bool is_writable = false;
  uint32_t mode = 0755;  // of a new cache, or of the text
  uint32_t uid = 0;
  uint32_t gid = 0;
};

struct Run {
  Strings command;
  Strings environment;
  Strings proxy_variables;  // also set, but no part of the cache key
  std::string user;
  std::string workdir;
  std::vector<Mount> mounts;
  bool has_network = true;
};

struct Step {
  size_t line = 0;
  std::string text;
  std::variant<MakeDirectory, Copy, Run> action;
};

struct Stage {
  std::string name;
  // Each image that is used is a stage without a parent or steps. Scratch has an empty name.
  std::string image;
  std::optional<size_t> parent;
  std::vector<Step> steps;
  Json configuration;  // OCI's document after the last instruction; its layers are not updated
};

struct Recipe {
  std::vector<Stage> stages;  // those that are needed; the target is the last
  Strings notices;
};

struct RecipeOptions {
  std::map<std::string, std::string> arguments;
  std::string target;        // empty: the last stage
  std::string architecture;  // as OCI names it
  Strings secrets;           // the names of the policy's secrets
  // Gives an image's OCI document, or throws. The empty name stands for scratch.
  std::function<Json(const std::string& image)> configuration_of;
};

// The images that the target needs, but for any that only an ONBUILD trigger names.
Strings images_needed(const Dockerfile& file, const RecipeOptions& options);

// Throws an Error that starts with "NAME:LINE: ", also for what is not supported.
Recipe make_recipe(const Dockerfile& file, const RecipeOptions& options);

}  // namespace cordon::dockerfile
