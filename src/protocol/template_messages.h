// What the server and the fork server exchange about the templates that clients build.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon::protocol {

// In the state directory. It has SERVER/TEMPLATE/ for each template.
inline constexpr const char* kTemplatesDirectory = "templates";
inline constexpr const char* kTemplateUploads = "files";  // in a template's directory

// The start of the names of the images that the fork server makes and pulls for templates. No
// registry is in this domain, and no request can name an image outside it.
inline constexpr const char* kTemplateImagePrefix = "templates.invalid/";

// What a build adds to one of the server's templates. All is empty for the server's own.
struct BuiltTemplate {
  std::string build;    // its id
  std::string image;    // without kTemplateImagePrefix; empty for that of the server's template
  uint64_t memory = 0;  // these two can only lower the policy's limits
  uint64_t cpus = 0;
  std::string workdir;
  std::string start_command;
  std::string ready_command;
  bool operator==(const BuiltTemplate&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.build, self.image, self.memory, self.cpus, self.workdir,
                    self.start_command, self.ready_command);
  }
};

struct TemplateStep {
  std::string type;  // COPY, ENV, RUN, USER or WORKDIR
  std::vector<std::string> arguments;
  std::string upload;  // for COPY, the name of a tar archive among the template's uploads
  bool skips_cache = false;
  static auto fields(auto& self) {
    return std::tie(self.type, self.arguments, self.upload, self.skips_cache);
  }
};

// A build sends any number of these. The last is `done` or `failed`.
struct BuildEvent {
  enum class Kind : uint8_t { output, notice, warning, done, failed };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::failed; }
  Kind kind = Kind::output;
  uint32_t step = 0;  // counted from 1; 0 is the base, and one past the last is what follows them
  std::string text;   // for `done`, the directory that commands start in, if the template has one
  uint64_t image_bytes = 0;  // for `done`
  static auto fields(auto& self) {
    return std::tie(self.kind, self.step, self.text, self.image_bytes);
  }
};

struct PolicyResources {
  uint64_t memory = 0;  // these two are 0 without a limit
  uint64_t cpus = 0;
  static auto fields(auto& self) { return std::tie(self.memory, self.cpus); }
};

namespace fork_request {

struct Resources {
  using Answer = PolicyResources;
  std::string policy;
  static auto fields(auto& self) { return std::tie(self.policy); }
};

// Closing the request's socket ends the build.
struct BuildTemplate {
  using Answer = BuildEvent;
  struct Base {
    std::string image;    // as the client named it; if empty, `parent`, or else the policy's image
    std::string parent;   // a BuiltTemplate::image
    std::string kept_as;  // the same kind of name, for `image` if that is pulled
    std::string login;    // the client's USER:PASSWORD for the registry, in base64; may be empty
    static auto fields(auto& self) {
      return std::tie(self.image, self.parent, self.kept_as, self.login);
    }
  };
  std::string policy;
  std::string server;
  std::string owner;  // the owners of a server share no cached step
  std::string template_id;
  BuiltTemplate result;
  Base base;
  std::vector<TemplateStep> steps;
  bool skips_cache = false;
  uint64_t max_unpacked = 0;  // bytes, for each upload
  static auto fields(auto& self) {
    return std::tie(self.policy, self.server, self.owner, self.template_id, self.result, self.base,
                    self.steps, self.skips_cache, self.max_unpacked);
  }
};

// Removes the images with the cached steps and layers that no other image has.
struct RemoveTemplateImages {
  using Answer = std::vector<std::string>;  // those that a sandbox or a build still needs
  std::vector<std::string> images;
  static auto fields(auto& self) { return std::tie(self.images); }
};

}  // namespace fork_request
}  // namespace cordon::protocol
