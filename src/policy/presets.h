// Named sets of rules: `--allow @github`.
#pragma once

#include <array>
#include <string_view>

namespace cordon::policy {

struct Preset {
  std::string_view name;
  std::string_view rules;         // separated by spaces
  bool follows_settings = false;  // the user's configuration of its tools adds more
};

// Presets omit hosts that serve anyone's uploads under one name, such as cloud storage,
// except for the one bucket that a service redirects to.
inline constexpr auto kPresets = std::to_array<Preset>({
    {"@github",
     "github.com:443 github.com:22 ssh.github.com:443 api.github.com:443 codeload.github.com:443 "
     "uploads.github.com:443 lfs.github.com:443 *.githubusercontent.com:443 "
     "github-cloud.s3.amazonaws.com:443"},
    {"@pypi", "pypi.org:443 files.pythonhosted.org:443", true},
    {"@crates", "crates.io:443 index.crates.io:443 static.crates.io:443", true},
    {"@go",
     "proxy.golang.org:443 sum.golang.org:443 storage.googleapis.com:443/proxy-golang-org-prod/**",
     true},
    {"@maven",
     "repo.maven.apache.org:443 repo1.maven.org:443 plugins.gradle.org:443 "
     "plugins-artifacts.gradle.org:443 services.gradle.org:443 downloads.gradle.org:443",
     true},
    {"@npm", "", true},
    {"@apt", "", true},
    {"@conda", "", true},
    {"@anthropic", "api.anthropic.com:443"},
    {"@openai", "api.openai.com:443"},
    {"@gemini", "generativelanguage.googleapis.com:443"},
    {"@mistral", "api.mistral.ai:443"},
    {"@openrouter", "openrouter.ai:443"},
    {"@deepseek", "api.deepseek.com:443"},
    {"@groq", "api.groq.com:443"},
    {"@xai", "api.x.ai:443"},
});

}  // namespace cordon::policy
