// Named sets of rules: `--allow @github`.
#pragma once

#include <array>
#include <string_view>

namespace cordon::policy {

struct Preset {
  std::string_view name;
  // Rules separated by spaces. If empty, the rules come from the user's configuration of that tool.
  std::string_view rules;
};

// Presets omit hosts that serve anyone's uploads under one name, such as cloud storage.
inline constexpr auto kPresets = std::to_array<Preset>({
    {"@github",
     "github.com:443 github.com:22 ssh.github.com:443 api.github.com:443 codeload.github.com:443 "
     "uploads.github.com:443 lfs.github.com:443 *.githubusercontent.com:443"},
    {"@pypi", "pypi.org:443 files.pythonhosted.org:443"},
    {"@crates", "crates.io:443 index.crates.io:443 static.crates.io:443"},
    {"@go", "proxy.golang.org:443 sum.golang.org:443"},
    {"@npm", ""},
    {"@apt", ""},
    {"@conda", ""},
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
