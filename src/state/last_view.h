// How a sandbox's last start showed its files, so that `cordon cp` can show them the same way.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/codec.h"
#include "plan/plan.h"
#include "state/sandbox_directory.h"

namespace cordon::state {

inline constexpr const char* kLastViewFile = "view";  // in the sandbox's directory

struct LastView {
  static constexpr uint8_t kVersion = 2;
  std::string backend;  // empty for a remote one, as its files are on this machine too
  std::vector<std::string> backend_options;  // KEY=VALUE
  std::string mode;
  std::string shared_home;
  std::vector<std::string> hidden;     // absolute paths
  std::vector<std::string> shown;      // patterns
  AddedIn<2, std::string> image_home;  // where the private home was, if an image had named that
  static auto fields(auto& self) {
    return std::tie(self.backend, self.backend_options, self.mode, self.shared_home, self.hidden,
                    self.shown, self.image_home);
  }
};

void keep_last_view(FdRef sandbox, const plan::Plan& plan);

// Returns nullopt for a sandbox that has never been started, such as a new fork.
std::optional<LastView> read_last_view(const SandboxDirectory& directory);

}  // namespace cordon::state
