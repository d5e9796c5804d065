// What `cordon serve` hands to its helper, cordon-serve, which speaks HTTP and holds no policy.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon::protocol {

// The helper's arguments are three descriptor numbers: these settings, the listening socket, and
// the fork server's socket.
struct ServiceSettings {
  struct Template {
    std::string name;
    std::string policy;         // the name by which the fork server knows the policy
    std::string digest;         // of that policy
    uint64_t milliseconds = 0;  // the policy's --timeout, or 0
    static auto fields(auto& self) {
      return std::tie(self.name, self.policy, self.digest, self.milliseconds);
    }
  };

  enum class PreviewAccess : uint8_t { none, token, open };
  friend constexpr PreviewAccess last_value(PreviewAccess /*any*/) { return PreviewAccess::open; }

  std::string name;
  std::string state_directory;
  std::string key;          // may be empty if there is a keys file
  std::string keys_file;    // an absolute path, or empty
  std::string certificate;  // these two are paths, and empty without TLS
  std::string private_key;
  std::vector<std::string> hosts;
  std::string preview_domain;  // a name, perhaps with a port
  PreviewAccess preview_access = PreviewAccess::open;
  Template policy;  // the server's own, with no template on top
  std::vector<Template> templates;
  uint64_t max_sandboxes = 100;
  uint64_t max_rate = 1000;  // requests per second
  uint64_t mcp_idle_milliseconds = 60'000;
  uint64_t max_upload = uint64_t{4} << 30;
  uint64_t max_builds = 4;  // these two are for each key
  uint64_t max_templates = 1000;
  uint64_t pool_size = 0;
  std::string greeting;  // printed on standard output once the server is ready
  bool is_quiet = false;
  bool pauses_at_exit = false;

  static auto fields(auto& self) {
    return std::tie(self.name, self.state_directory, self.key, self.keys_file, self.certificate,
                    self.private_key, self.hosts, self.preview_domain, self.preview_access,
                    self.policy, self.templates, self.max_sandboxes, self.max_rate,
                    self.mcp_idle_milliseconds, self.max_upload, self.max_builds,
                    self.max_templates, self.pool_size, self.greeting, self.is_quiet,
                    self.pauses_at_exit);
  }
};

}  // namespace cordon::protocol
